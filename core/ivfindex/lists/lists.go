package lists

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// Lists are the inverted lists under one model, as of one write. The zero value has no model yet.
// Searches run beside one writer, who must publish its copy after every change.
type Lists struct {
	*shared
	Assignments arena.Array[uint32] // the list of each slot
	Drift
	Counts
}

// Counts describe the lists.
type Counts struct {
	Usage
	Trainings, Rearrangements int
	SlowestRearrangement      time.Duration
	pairs                     float64 // of entries that share a list
}

// A shared is what all copies of some Lists share.
type shared struct {
	Model     *Model
	BlockRows int // how many entries a list grows by
	backend   Backend
	host      *hostBackend // the same, if it is one: a forked child cannot see through an interface
	directory Extent
	users     atomic.Int32
	ledger    // for the writer alone
}

// A ledger is the writer's account of the pool, which it never reads back.
type ledger struct {
	chains   []chain
	losses   []loss             // by list
	places   arena.Array[place] // by slot
	removals removals
	retired  []retirement // the oldest first
	untidy   []uint32     // the lists that are due to be rearranged
	change   Change
	residual store.Buffer
}

// A place is where a slot's entry is. The places of one list are linked.
type place struct {
	Spot
	previous, next uint32
}

// A retirement is a block that searches from before a write may still be reading.
type retirement struct {
	Extent
	version uint64
}

// NewLists makes lists that take over a model, and go on from the counts of earlier ones.
func NewLists(model *Model, blockRows int, earlier Counts) Lists {
	earlier.pairs = 0
	l := Lists{shared: &shared{Model: model, BlockRows: simd.Padded(blockRows, simd.GroupRows)}, Counts: earlier}
	l.users.Store(1)
	return l
}

// Open puts new lists on a device, empty, with room for count slots.
func (l *Lists) Open(device Device, count int) (err error) {
	if err := l.Grow(count); err != nil {
		return err
	}
	if l.backend, err = device.Hold(l.Model); err != nil {
		return err
	}
	l.host, _ = l.backend.(*hostBackend)
	l.chains = slices.Repeat([]chain{{newest: None}}, l.Model.ListCount+1)
	l.losses = make([]loss, len(l.chains))
	directory, err := l.backend.Take(simd.Padded(4*len(l.chains), UnitBytes)/UnitBytes, false)
	if err != nil {
		return err
	}
	l.directory = directory
	for list := range uint32(len(l.chains)) {
		l.change.Headers = append(l.change.Headers, Word{directory.Start, list, None})
	}
	return l.apply(nil, 1)
}

// Snapshot returns the lists of count slots as they are now, on no device. Those must be released.
// They have the model, each slot's list, and what training and files need to know of the ledger.
func (l *Lists) Snapshot(count int) Lists {
	s := *l
	s.Assignments.Retain()
	s.Assignments.Shorten(count)
	if l.Ready() {
		s.shared = &shared{Model: l.Model.Share(), BlockRows: l.BlockRows}
		s.chains = slices.Clone(l.chains)
		s.losses = slices.Clone(l.losses)
		s.users.Store(1)
	}
	return s
}

// Ready reports whether there is a model.
func (l *Lists) Ready() bool { return l.shared != nil }

// OnCPU reports whether the back end is the CPU.
func (l *Lists) OnCPU() bool { return l.host != nil }

// Acquire waits for a stream of the lists' GPU. See Remote.
func (l *Lists) Acquire(timeout time.Duration, progress *parallel.Progress) (Stream, error) {
	return l.backend.(Remote).Acquire(timeout, progress)
}

// WriterStream is a stream of the lists' GPU. See Remote.
func (l *Lists) WriterStream() Stream { return l.backend.(Remote).WriterStream() }

// DeviceErr is the failure that has made the lists' GPU useless, if there was one.
func (l *Lists) DeviceErr() error { return l.backend.(Remote).Err() }

// Grow makes room for count slots in all.
func (l *Lists) Grow(count int) error { return cmp.Or(l.Assignments.Grow(count), l.places.Grow(count)) }

// Retain records that a copy was made, which must be released too.
func (l *Lists) Retain() {
	if l.Assignments.Retain(); l.Ready() {
		l.users.Add(1)
	}
}

// Release empties the copy. The memory goes back with the last one.
func (l *Lists) Release() {
	if l.Assignments.Release(); l.Ready() && l.users.Add(-1) == 0 {
		l.free()
	}
	*l = Lists{}
}

func (l *shared) free() {
	if l.backend != nil {
		for _, c := range l.chains {
			l.giveBlocks(c.blocks)
		}
		for _, r := range l.retired {
			l.backend.Give(r.Extent)
		}
		if l.directory.Units > 0 {
			l.backend.Give(l.directory)
		}
		l.backend.Close()
	}
	l.places.Release()
	l.removals.release()
	l.Model.Release()
}

// Trim gives back the memory past this copy's slots.
func (l *Lists) Trim() { l.Assignments.Trim() }

// Bytes is the memory that the lists take outside the pool.
func (l *Lists) Bytes() (total int) {
	if l.Ready() {
		for _, array := range l.Model.Arrays() {
			total += array.Bytes()
		}
	}
	const placeWords = 4
	return total + l.Assignments.Bytes()*(1+placeWords)
}

// Adopt takes over lists on the CPU that were inherited through a fork. What lay in the parent's heap is copied.
func (l *Lists) Adopt() {
	if l.Assignments.Adopt(); !l.Ready() {
		return
	}
	parent, model := l.shared, *l.Model
	for _, array := range model.Arrays() {
		array.Adopt()
	}
	host := parent.host.adopted(&model)
	l.shared = &shared{Model: &model, BlockRows: parent.BlockRows, backend: host, host: host, directory: parent.directory}
	l.ledger = ledger{
		chains: slices.Clone(parent.chains), places: parent.places, removals: parent.removals,
		retired: slices.Clone(parent.retired), untidy: slices.Clone(parent.untidy), losses: slices.Clone(parent.losses),
	}
	l.users.Store(1)
	l.places.Adopt()
	l.removals.memory.Adopt()
}
