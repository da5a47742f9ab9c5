package core

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/parallel"
	"annpar/core/store"
)

// A snapshot is an index exactly as of one write, for work that later writes must neither wait for nor disturb.
// It gets its own records and links, which writes change in place. It shares the vectors, so writes
// reuse only the slots that were vacant in it. Beside a save they reuse none, since a save scrubs those slots.
type snapshot struct {
	state
	reading *reading
	records arena.Array[store.Record] // until the state has them
}

// A reading is what writers know of a snapshot.
type reading struct {
	links  *graph.LazyCopy // nil for an IVF index
	isSave bool
	ended  chan struct{}
}

func hasEnded(ended <-chan struct{}) bool {
	select {
	case <-ended:
		return true
	default:
		return false
	}
}

// newSnapshot starts a snapshot of what has been published. It stays exact only while
// the caller is the writer, unless isolate succeeds. endReading and release must follow.
func (w *writer) newSnapshot() *snapshot {
	s := &snapshot{state: w.share(), reading: &reading{ended: make(chan struct{})}}
	s.Shorten()
	lists := s.lists.Snapshot(s.Count)
	s.lists.Release()
	s.lists = lists
	return s
}

// isolate makes room for a snapshot's own records and links. It copies nothing, so writers can soon go on.
func (w *writer) isolate(s *snapshot) error {
	if err := s.records.Reserve(s.Count); err != nil {
		return err
	}
	if !s.isIVF {
		links, err := graph.NewLazyCopy(&s.Graph, s.Count)
		if err != nil {
			s.records.Release()
			return err
		}
		s.reading.links = links
	}
	w.index.readings = append(w.readings(), s.reading)
	return nil
}

// completeRecords copies the records of a snapshot that is isolated.
func (s *snapshot) completeRecords(budget parallel.Budget) error {
	if len(s.records.Items) == 0 {
		return nil
	}
	vacantBy := s.Freed
	if s.isIVF {
		vacantBy = s.Version
	}
	return s.SettleRecords(&s.records, vacantBy, budget)
}

// completeLinks copies the links of a snapshot that is isolated.
func (s *snapshot) completeLinks(budget parallel.Budget) error {
	if s.reading.links == nil {
		return nil
	}
	own, err := s.reading.links.Finish(budget.Progress)
	if err != nil {
		return err
	}
	s.Graph.Release()
	s.Graph = own
	return nil
}

// endReading tells writers that the memory which they share with the snapshot is no longer read.
func (s *snapshot) endReading() {
	if s.reading.links != nil {
		s.reading.links.Abandon()
	}
	s.records.Release()
	close(s.reading.ended)
}

// readings are those that have not ended.
func (w *writer) readings() []*reading {
	ix := w.index
	ix.readings = slices.DeleteFunc(ix.readings, func(r *reading) bool { return hasEnded(r.ended) })
	return ix.readings
}

// lazyCopies are the copies that have to see a node before it changes.
func (w *writer) lazyCopies() (copies []*graph.LazyCopy) {
	for _, r := range w.readings() {
		copies = append(copies, r.links)
	}
	return copies
}

// oldestForReuse is the earliest write whose slots may still be read. That is 0 beside a save, so that none is reused.
// A job counts until it is published, since the time at which it ends must change no result.
func (w *writer) oldestForReuse() uint64 {
	if slices.ContainsFunc(w.readings(), func(r *reading) bool { return r.isSave }) {
		return 0
	}
	if j := w.index.job; j != nil {
		return min(w.oldest(), j.write)
	}
	return w.oldest()
}

// reusable are the vacancies of a graph that new vectors may take.
func (w *writer) reusable() *store.Vacancies {
	if j := w.index.job; j != nil {
		return &j.vacancies
	}
	return &w.Vacancies
}
