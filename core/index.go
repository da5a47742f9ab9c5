// Package core is annpar's index as a plain Go library.
package core

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/graph"
	"annpar/core/search"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/team"
)

// Limits on an index.
const (
	MaxDim            = 1 << 16
	MaxVectors        = math.MaxInt32 // a queue entry has 31 bits for the slot
	MinDegree         = 4
	MaxDegree         = 512
	MaxEfConstruction = 1 << 14
)

// Progress lets another thread watch and cancel a long call.
type Progress = team.Progress

// Config holds the settings that are fixed for the life of an index.
type Config struct {
	Dim            int // 0 takes it from the first add
	Metric         store.Metric
	Degree         int
	EfConstruction int
	Codes          bool // whether walks read 8-bit codes
	Seed           uint64
}

// An Index is a graph index. Any number of threads may use it at once.
type Index struct {
	current atomic.Pointer[generation] // nil once closed
	writer  sync.Mutex                 // held from BeginAdd to End; guards ledger
	ledger  arena.Array[ledger]
}

// The ledger is the index's scalars that no view has. Like the rest of its state, it lives in an arena.
type ledger struct {
	Config
	largestID int64
	hasIDs    bool
}

// New makes an empty index.
func New(config Config) (*Index, error) {
	if _, err := simd.Level(); err != nil {
		return nil, Invalid("%v", err)
	}
	err := cmp.Or(
		checkRange("dim", cmp.Or(config.Dim, 1), 1, MaxDim),
		checkRange("metric", int(config.Metric), 0, len(store.MetricNames)-1),
		checkRange("degree", config.Degree, MinDegree, MaxDegree),
		checkRange("ef_construction", config.EfConstruction, 1, MaxEfConstruction),
	)
	if err != nil {
		return nil, err
	}
	index := new(Index)
	if err := index.ledger.Grow(1); err != nil {
		return nil, err
	}
	index.ledger.Items[0].Config = config
	view := search.View{Graph: graph.Graph{Shape: graph.Shape{Degree: config.Degree}}}
	view.Dim, view.Metric = config.Dim, config.Metric
	index.current.Store(newGeneration(&view))
	return index, nil
}

// Close waits for an add to end, and frees the index once running searches have.
func (ix *Index) Close() {
	ix.writer.Lock()
	defer ix.writer.Unlock()
	if last := ix.current.Swap(nil); last != nil {
		last.unpin()
		ix.ledger.Release()
	}
}

// Stats describes an index at one moment.
type Stats struct {
	Count, Dim, Levels                         int
	VectorBytes, CodeBytes, LinkBytes, IDBytes int
}

// Stats describes the index.
func (ix *Index) Stats() (Stats, error) {
	g, err := ix.pin()
	if err != nil {
		return Stats{}, err
	}
	defer g.unpin()
	bytes := func(arrays []arena.Shared) (total int) {
		for _, array := range arrays {
			total += array.Bytes()
		}
		return total
	}
	return Stats{
		Count: g.Count, Dim: g.Dim, Levels: min(g.Count, 1) + g.Graph.Top,
		VectorBytes: bytes(g.Vectors.Arrays()), CodeBytes: bytes(g.Codes.Arrays()),
		LinkBytes: bytes(g.Graph.Arrays()), IDBytes: g.Records.Bytes() + g.IDs.Cells.Bytes(),
	}, nil
}

// Contains reports whether the index has a vector with the id.
func (ix *Index) Contains(id int64) (bool, error) {
	g, err := ix.pin()
	if err != nil {
		return false, err
	}
	defer g.unpin()
	_, found := g.Find(id)
	return found, nil
}

// IDs returns how many ids there are. If they fit in out, it writes them there in ascending order.
func (ix *Index) IDs(out []int64) (int, error) {
	g, err := ix.pin()
	if err != nil {
		return 0, err
	}
	defer g.unpin()
	if g.Count <= len(out) {
		for slot, record := range g.Records.Items[:g.Count] {
			out[slot] = record.ID
		}
		slices.Sort(out[:g.Count])
	}
	return g.Count, nil
}

// Get copies the vectors with the given ids to out, in rows of dim.
func (ix *Index) Get(ids []int64, dim int, out []float32) error {
	g, err := ix.pin()
	if err != nil {
		return err
	}
	defer g.unpin()
	for row, id := range ids {
		slot, found := g.Find(id)
		if !found {
			return refusal{ErrUnknownID, fmt.Sprintf("ids row %d: id %d is not in the index", row, id)}
		}
		if err := checkWidth("vectors", dim, g.Dim); err != nil {
			return err
		}
		copy(out[row*dim:][:dim], g.Row(slot))
	}
	return nil
}

// checkWidth refuses rows that do not have the index's dim, which is 0 until it is known.
func checkWidth(name string, width, dim int) error {
	if dim == 0 {
		return checkRange("the dimension of "+name, width, 1, MaxDim)
	}
	if width != dim {
		return Invalid("%s have %d dimensions; expected %d, as the index has", name, width, dim)
	}
	return nil
}
