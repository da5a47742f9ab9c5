// Package core is annpar's indexes as a plain Go library.
package core

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/effort"
	"annpar/core/fault"
	"annpar/core/graphindex/build"
	"annpar/core/indexfile"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// Limits on an index.
const (
	MaxDim            = store.MaxDim
	MaxVectors        = math.MaxInt32 // a queue entry has 31 bits for the slot
	MinDegree         = 4
	MaxDegree         = 512
	MaxEfConstruction = 1 << 14
)

// Progress lets another thread watch and cancel a long call.
type Progress = parallel.Progress

// Config holds the settings that are fixed for the life of an index.
type Config struct {
	Dim    int // 0 takes it from the first add
	Metric store.Metric
	Seed   uint64
	// These are for a graph index.
	Degree         int
	EfConstruction int
	NSG            bool // an NSG, and else HNSW
	Codes          Coding
	Element        simd.Element
	// IVF makes it an IVF index.
	IVF *IVFConfig
}

func (c Config) check() error {
	err := cmp.Or(checkRange("dim", cmp.Or(c.Dim, 1), 1, MaxDim), checkRange("metric", int(c.Metric), 0, len(store.MetricNames)-1))
	if c.IVF != nil {
		return cmp.Or(err, c.IVF.check())
	}
	return cmp.Or(
		err, checkRange("degree", c.Degree, MinDegree, MaxDegree), checkRange("ef_construction", c.EfConstruction, 1, MaxEfConstruction),
		checkRange("codes", int(c.Codes), 0, int(AutoCodes)), checkRange("dtype", int(c.Element), 0, int(simd.ElementCount)-1),
	)
}

func (s *state) config() Config {
	c := Config{Dim: s.Dim, Metric: s.Metric, Seed: s.seed, Degree: s.Graph.Degree, EfConstruction: s.efConstruction, NSG: s.Graph.NSG, Codes: s.coding, Element: s.Element}
	if s.isIVF {
		c.IVF = new(s.ivf)
	}
	return c
}

// An Index is a graph index or an IVF index. Any number of threads may use it at once.
type Index struct {
	current  atomic.Pointer[generation] // nil once closed
	blob     atomic.Pointer[[]byte]
	mapping  *indexfile.Mapping       // nil unless it was loaded from a mapped file
	panicked atomic.Pointer[string]   // the error of a write that panicked
	starved  atomic.Bool              // some upkeep is waiting for memory
	pending  atomic.Pointer[schedule] // that of the job
	isShadow bool                     // it is a job's copy of another

	writing  sync.Mutex    // held by a writer; guards the rest
	past     []*generation // those that may still be pinned, the oldest first
	readings []*reading    // of snapshots; some may have ended
	upkeep
	disposing sync.WaitGroup // the threads that free what jobs have left
	builder   build.Builder
	device    lists.Device // of an IVF index
	alarmed   bool
}

// New makes an empty index. openGPU may be nil if the index is on the CPU.
func New(config Config, openGPU OpenGPU) (*Index, error) {
	if _, err := simd.Level(); err != nil {
		return nil, Invalid("%v", err)
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	s := state{seed: config.Seed, isIVF: config.IVF != nil}
	s.Dim, s.Metric = config.Dim, config.Metric
	if !s.isIVF {
		s.Graph.Degree, s.efConstruction, s.coding = config.Degree, config.EfConstruction, config.Codes
		s.Graph.NSG, s.Element, s.Sketch.Kind = config.NSG, config.Element, sketchKinds[config.Codes]
		return newIndex(&s, nil), nil
	}
	s.ivf = *config.IVF
	device, err := s.ivf.open(openGPU)
	if err != nil {
		return nil, err
	}
	return newIndex(&s, device), nil
}

func newIndex(s *state, device lists.Device) *Index {
	ix := &Index{device: device}
	ix.chores = s.structure().chores()
	ix.retries = make([]retry, len(ix.chores))
	s.NewLayout()
	ix.current.Store(newGeneration(s))
	return ix
}

// Close waits for a writer to end, and frees the index once running searches have.
func (ix *Index) Close() {
	ix.writing.Lock()
	defer ix.writing.Unlock()
	ix.abandonJob()
	ix.nextIDs.Abandon()
	if last := ix.current.Swap(nil); last != nil {
		last.Release()
		ix.mapping.Close()
		ix.builder.Release()
		if ix.device != nil {
			ix.device.Close()
		}
	}
}

// Stats describes an index at one moment.
type Stats struct {
	Config
	Count, Levels                              int
	Removed                                    int // slots that removed vectors still take up
	Ef                                         int // of a default search for 10 neighbours; 0 if that scans
	VectorBytes, CodeBytes, LinkBytes, IDBytes int
	Reads                                      Coding // what a walk reads just now
	Lists                                      IVFStats
	Upkeep                                     string // the name of the long chore that is under way, if any
	UpkeepLacksMemory                          bool   // some is due, and failed for want of memory or of room in the pool
}

// Stats describes the index.
func (ix *Index) Stats() (Stats, error) {
	g, err := ix.pin()
	if err != nil {
		return Stats{}, err
	}
	defer g.Release()
	bytes := func(arrays []arena.Shared) (total int) {
		for _, array := range arrays {
			total += array.Bytes()
		}
		return total
	}
	stats := Stats{
		Config: g.config(), Count: g.Live, Levels: g.Graph.Levels, Removed: g.Count - g.Live,
		VectorBytes: bytes(g.Vectors.Arrays()), CodeBytes: bytes(g.Codes.Arrays()) + bytes(g.Sketch.Arrays()), Reads: g.reads(),
		LinkBytes: bytes(g.Graph.Arrays()), IDBytes: g.Records.Bytes() + g.IDs.Cells.Bytes(),
	}
	stats.UpkeepLacksMemory = ix.starved.Load()
	if pending := ix.pending.Load(); pending != nil {
		stats.Upkeep = pending.name
	}
	usual := call{SearchOptions: SearchOptions{Recall: effort.DefaultRecall}, generation: g, width: effort.UsualK}
	if g.isIVF {
		stats.Lists = usual.listStats()
	} else if first, walks := usual.firstRoute(); walks {
		stats.Ef = first.ef
	}
	return stats, nil
}

// Contains writes for each id whether the index has a vector with it.
func (ix *Index) Contains(ids []int64, found []bool) error {
	g, err := ix.pin()
	if err != nil {
		return err
	}
	defer g.Release()
	for row, id := range ids {
		_, found[row] = g.Find(id)
	}
	return nil
}

// IDs returns how many ids there are. If they fit in out, it writes them there, in no order.
func (ix *Index) IDs(out []int64) (int, error) {
	g, err := ix.pin()
	if err != nil {
		return 0, err
	}
	defer g.Release()
	if g.Live <= len(out) {
		out = out[:0]
		for slot := range uint32(g.Count) {
			if g.Visible(slot) {
				out = append(out, g.Records.Items[slot].ID)
			}
		}
	}
	return g.Live, nil
}

// Get copies the vectors with the given ids to out, in rows of dim.
func (ix *Index) Get(ids []int64, dim int, out []float32) error {
	g, err := ix.pin()
	if err != nil {
		return err
	}
	defer g.Release()
	var buffer store.Buffer
	for row, id := range ids {
		slot, found := g.Find(id)
		if !found {
			return fault.New(ErrUnknownID, "ids has %d, which is not in the index", id)
		}
		if err := checkWidth("vectors", dim, g.Dim); err != nil {
			return err
		}
		copy(out[row*dim:][:dim], g.Values(slot, &buffer))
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
