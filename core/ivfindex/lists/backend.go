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

// A pool is addressed in units. It holds the blocks, and a directory with a word for each list: the unit of its first block.
// A block is a header and then groups of 32 entries. A group begins with a word for each entry, which is its slot.
const (
	UnitBytes = 128
	// A header has these two words: the unit of the next block, and the number of entries in this one.
	NextWord, CountWord = 0, 1
	// None is the block after the last, and the slot of an entry that was erased.
	None = math.MaxUint32

	headerUnits           = 1
	wordBytes, floatBytes = 4, 4
)

// A Spot is where an entry lies: the first unit of its group, and its lane there.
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
	// These go to memory that no search can reach yet.
	Entries []Entry
	Moves   []Move
	Headers []Word
	// Published are the lengths, links and erasures that searches see. They are stored last, with release order.
	Published []Word
}

func (c *Change) reset() {
	c.Entries = c.Entries[:0]
	c.Moves = c.Moves[:0]
	c.Headers = c.Headers[:0]
	c.Published = c.Published[:0]
}

// A Device is where lists live. It lasts until it and all its back ends are closed.
type Device interface {
	// Hold makes a back end for lists under a model, which must outlive it.
	Hold(model *Model) (Backend, error)
	Close()
}

// A Pool hands out memory.
type Pool interface {
	// Take fails with ErrPoolFull. The spare part of a pool is only for a taker who is about to give back as much.
	Take(units int, mayUseSpare bool) (Extent, error)
	// Give frees what was taken.
	Give(Extent)
	Usage() Usage
}

// A Backend serves one set of lists. One writer and any number of searches may use it at once.
type Backend interface {
	Pool
	// GroupUnits is the size of a group.
	GroupUnits() int
	// Assign writes to nearest, for each slot, the key of the centroid at the least squared distance from its vector.
	Assign(v *store.Vectors, slots []uint32, nearest []Key, budget parallel.Budget) error
	// Apply returns once the change is complete. It codes the new entries from v.
	Apply(change *Change, v *store.Vectors, threads int) error
	Close()
}

// A Remote is a back end whose lists the CPU cannot read, as on a GPU. LookUp searches it in round trips.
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
	// Fetch makes a round trip for as many of some lookups as it has memory for, and returns how many those were.
	// They all have the same Page. It gets their queries from the batch's Send, and gives the replies to its Receive.
	Fetch(batch *Batch, lookups []Lookup) (int, error)
	// Release gives the stream back.
	Release()
}
