package core

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/parallel"
	"annpar/core/store"
)

// A snapshot is an index exactly as of one version, for work that later writes must neither wait for nor disturb.
// It gets its own copy of what writes change in place: the records, and a graph's links. It shares the vectors, so
// writes reuse only the slots that were vacant in it. Beside a save they reuse none, since a save scrubs those slots.
type snapshot struct {
	state
	use      *snapshotUse
	vacantBy uint64 // slots that were removed up to this version are vacant

	// An isolated snapshot has these until they are complete.
	records  arena.Array[store.Record]
	kindCopy engine.LazyCopy // nil if the kind needs none
}

// A snapshotUse is what writers know of a snapshot.
type snapshotUse struct {
	isSave bool
	ended  chan struct{} // is closed once the memory that it shares with them is no longer read
}

func (u *snapshotUse) hasEnded() bool { return isClosed(u.ended) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// newSnapshot starts a snapshot of what has been published. It stays exact only while
// the caller is the writer, unless isolate succeeds. endUse and release must follow.
func (w *writer) newSnapshot() *snapshot {
	s := &snapshot{state: w.draft.share(), use: &snapshotUse{ended: make(chan struct{})}}
	s.base.Shorten()
	s.vacantBy = s.kind().BecomeSnapshot(&s.base)
	return s
}

// isolate makes room for a snapshot's own copies. It copies nothing, so writers can soon go on.
func (w *writer) isolate(s *snapshot) (err error) {
	if err := s.records.Reserve(s.base.Count); err != nil {
		return err
	}
	s.kindCopy, err = s.kind().Isolate(&s.base, w.index.workspace)
	if err != nil {
		s.records.Release()
		return err
	}
	w.index.snapshots = append(w.snapshotsInUse(), s.use)
	return nil
}

// completeRecords copies the records, if the snapshot is isolated.
func (s *snapshot) completeRecords(budget parallel.Budget) error {
	if len(s.records.Items) == 0 {
		return nil
	}
	return s.base.SettleRecords(&s.records, s.vacantBy, budget)
}

// completeKind finishes the kind's copy, if there is one.
func (s *snapshot) completeKind(budget parallel.Budget) error {
	if s.kindCopy == nil {
		return nil
	}
	return s.kindCopy.Finish(budget.Progress)
}

// endUse tells writers that the memory which they share with the snapshot is no longer read.
func (s *snapshot) endUse() {
	if s.kindCopy != nil {
		s.kindCopy.Abandon()
	}
	s.records.Release()
	close(s.use.ended)
}

func (w *writer) snapshotsInUse() []*snapshotUse {
	ix := w.index
	ix.snapshots = slices.DeleteFunc(ix.snapshots, (*snapshotUse).hasEnded)
	return ix.snapshots
}
