// Package lists keeps vectors in inverted lists that take inserts while they are
// searched, after RTAMS-GANNS (Sun et al., CIKM 2024). Training, the lists and the
// pool's policy are here. A back end supplies memory, and inserts, moves and scans in it.
package lists

import (
	"errors"
	"math"
	"time"

	"annpar/core/fault"
	"annpar/core/parallel"
	"annpar/core/store"
)

// Errors that callers can tell apart with errors.Is.
var (
	ErrPoolFull = errors.New("the pool is full")
	ErrBusy     = errors.New("no stream is free")
	ErrDevice   = fault.ErrDevice
)

// A pool is addressed in units. It holds a directory with the first block of each list, and
// the blocks. A block is a unit of header, and then groups of 32 entries, which begin with their slots.
const (
	UnitBytes = 128
	// These are the words of a header.
	NextWord, CountWord = 0, 1
	// None is the block after the last, and the slot of an entry that was removed.
	None = math.MaxUint32
)

// A Spot is the place of an entry: the first unit of its group, and its lane there.
type Spot struct{ Group, Lane uint32 }

// An Entry is a slot's vector on its way into a list.
type Entry struct {
	Spot
	Slot, List uint32
}

// A Move copies an entry.
type Move struct{ From, To Spot }

// A Word is a value for the Index-th 32 bits from the start of a unit.
type Word struct{ Unit, Index, Value uint32 }

// A Change is what a back end does to its pool beside running searches.
type Change struct {
	// No search can reach these yet.
	Entries []Entry
	Moves   []Move
	Headers []Word
	// Published are stored after all of the above, with release order: lengths, links and removals.
	Published []Word
}

func (c *Change) reset() {
	c.Entries, c.Moves, c.Headers, c.Published = c.Entries[:0], c.Moves[:0], c.Headers[:0], c.Published[:0]
}

// A Device is where lists live. It lasts until it and all its back ends are closed.
type Device interface {
	// Hold makes a back end for lists under a model, which must outlive it.
	Hold(model *Model) (Backend, error)
	Close()
}

// A Pool hands out memory.
type Pool interface {
	// Take fails with ErrPoolFull. Only a taker who is about to give back as much may use the last of a pool.
	Take(units int, returnsAsMuch bool) (Extent, error)
	Give(Extent)
	Usage() Usage
}

// A Backend serves one set of lists. One writer and any number of searches may use it at once.
type Backend interface {
	Pool
	// GroupUnits is the size of a group.
	GroupUnits() int
	// Assign finds the centroid at the least squared distance from each slot's vector.
	Assign(v *store.Vectors, slots []uint32, nearest []Key, budget parallel.Budget) error
	// Apply returns once the change is complete.
	Apply(change *Change, v *store.Vectors, threads int) error
	Close()
}

// A Remote is a back end whose lists the CPU cannot read. It is searched in round trips.
type Remote interface {
	// Acquire waits for a stream: for ever if the timeout is 0, and not at all if it is negative.
	Acquire(timeout time.Duration, progress *parallel.Progress) (Stream, error)
	// WriterStream is a stream for the writer alone, which takes none from searches.
	WriterStream() Stream
	// Err is the failure that has made the device useless, if there was one.
	Err() error
}

// A Stream runs one thread's round trips.
type Stream interface {
	// Fetch takes as many of some lookups as it has memory for, and returns how many those were.
	// It gets their queries from the batch's Send, and gives the replies to its Receive. All have the same Page.
	Fetch(batch *Batch, lookups []Lookup) (int, error)
	Release()
}
