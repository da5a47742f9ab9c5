package lists

import (
	"slices"
	"sync/atomic"
	"time"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
)

// Lists are the inverted lists under one model, as of one version. The zero value has no model yet.
// Each version of an index has a copy. Searches read theirs while the writer changes its own, and then publishes it.
type Lists struct {
	*shared
	Assignments arena.Array[uint32] // the list of each slot
	Drift
	Counts
}

// Counts are the statistics of some lists.
type Counts struct {
	Usage
	Trainings, Rearrangements int
	SlowestRearrangement      time.Duration
	pairs                     float64 // how many ordered pairs of entries share a list
}

// shared is what all copies of some Lists have in common.
type shared struct {
	Model     *Model
	BlockRows int // how many entries a list grows by
	backend   Backend
	host      *hostBackend // backend again if that is the CPU's, since a forked child cannot use an inherited interface
	directory Extent       // where the pool has the first block of each list
	copies    atomic.Int32 // how many have not been released
	ledger                 // for the writer alone
}

// NewLists makes lists that take over a model, and go on from the counts of earlier ones. They are on no device until Open.
func NewLists(model *Model, blockRows int, earlier Counts) Lists {
	earlier.pairs = 0
	return Lists{shared: newShared(model, simd.Padded(blockRows, simd.GroupRows)), Counts: earlier}
}

func newShared(model *Model, blockRows int) *shared {
	s := &shared{Model: model, BlockRows: blockRows}
	s.copies.Store(1)
	return s
}

// Open puts new lists on a device, empty, with room for count slots.
func (l *Lists) Open(device Device, count int) error {
	if err := l.Grow(count); err != nil {
		return err
	}
	backend, err := device.Hold(l.Model)
	if err != nil {
		return err
	}
	l.backend = backend
	l.host, _ = backend.(*hostBackend)
	l.chains = slices.Repeat([]chain{{newest: None}}, l.Model.ListCount+1) // The last is for the outliers.
	l.losses = make([]loss, len(l.chains))
	return l.makeDirectory()
}

// makeDirectory takes a word of the pool for each list, which says that it has no block yet.
func (l *Lists) makeDirectory() error {
	bytes := simd.Padded(wordBytes*len(l.chains), UnitBytes)
	directory, err := l.backend.Take(bytes/UnitBytes, false)
	if err != nil {
		return err
	}
	l.directory = directory
	for list := range uint32(len(l.chains)) {
		l.change.Headers = append(l.change.Headers, l.firstBlockWord(list, None))
	}
	return l.apply()
}

// Snapshot returns the lists of count slots as they are now, on no device. The caller must release them.
// They have the model, the assignments, and as much of the ledger as a training or a file needs.
func (l *Lists) Snapshot(count int) Lists {
	snapshot := *l
	snapshot.Assignments.Retain()
	snapshot.Assignments.Shorten(count)
	if l.Ready() {
		snapshot.shared = newShared(l.Model.Share(), l.BlockRows)
		snapshot.chains = slices.Clone(l.chains)
		snapshot.losses = slices.Clone(l.losses)
	}
	return snapshot
}

// Ready reports whether there is a model.
func (l *Lists) Ready() bool { return l.shared != nil }

// OnCPU reports whether the back end is the CPU's.
func (l *Lists) OnCPU() bool { return l.host != nil }

// Acquire waits for a stream of the lists' GPU. See Remote.
func (l *Lists) Acquire(timeout time.Duration, progress *parallel.Progress) (Stream, error) {
	return l.backend.(Remote).Acquire(timeout, progress)
}

// WriterStream is the writer's stream of the lists' GPU. See Remote.
func (l *Lists) WriterStream() Stream { return l.backend.(Remote).WriterStream() }

// DeviceErr is the failure that has made the lists' GPU useless, if there was one.
func (l *Lists) DeviceErr() error { return l.backend.(Remote).Err() }

// Grow makes room for count slots in all.
func (l *Lists) Grow(count int) error {
	if err := l.Assignments.Grow(count); err != nil {
		return err
	}
	return l.nodes.Grow(count)
}

// Retain records that a copy was made, which must be released too.
func (l *Lists) Retain() {
	l.Assignments.Retain()
	if l.Ready() {
		l.copies.Add(1)
	}
}

// Release empties the copy. The memory goes back with the last one.
func (l *Lists) Release() {
	l.Assignments.Release()
	if l.Ready() {
		l.shared.release()
	}
	*l = Lists{}
}

func (s *shared) release() {
	remaining := s.copies.Add(-1)
	if remaining != 0 {
		return
	}
	if s.backend != nil {
		s.closeBackend()
	}
	s.nodes.Release()
	s.removals.release()
	s.Model.Release()
}

// closeBackend gives back all that the lists hold first, since a GPU's pool outlives them.
func (s *shared) closeBackend() {
	for _, c := range s.chains {
		s.giveBlocks(c.blocks)
	}
	for _, old := range s.retired {
		s.backend.Give(old.Extent)
	}
	if s.directory.Units > 0 {
		s.backend.Give(s.directory)
	}
	s.backend.Close()
}

// Trim gives back the memory past this copy's slots.
func (l *Lists) Trim() { l.Assignments.Trim() }

// Bytes is the memory that the lists take outside the pool.
func (l *Lists) Bytes() int {
	// The writer may be growing the nodes, so they are counted by this copy's slots.
	total := l.Assignments.Bytes() + len(l.Assignments.Items)*nodeBytes
	if l.Ready() {
		total += arena.BytesOf(l.Model.Arrays())
	}
	return total
}

// Adopt takes over lists on the CPU that were inherited through a fork. It copies what lay in the parent's heap.
func (l *Lists) Adopt() {
	l.Assignments.Adopt()
	if !l.Ready() {
		return
	}
	parent := l.shared
	l.shared = newShared(parent.Model.adopted(), parent.BlockRows)
	l.host = parent.host.adopted(l.Model)
	l.backend = l.host
	l.directory = parent.directory
	l.ledger = parent.ledger.adopted()
}
