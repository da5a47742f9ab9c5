package walk

import "annpar/core/vectors"

// A shared walk that is to widen with other workers goes back to the leader first. The leader collects
// every worker's trail, and rebuilds its queue from their scores, so that no row is scored again.

// takeOver leaves the leader as if it had made the last shared walk alone.
func (s *Searcher) takeOver() error {
	shared := s.shared
	p := &shared.plan
	report := &s.workerSlot.report
	rows := report.evidence.Rows

	if err := shared.copyTrail(&s.Walker); err != nil {
		return err
	}
	// The room on a trail follows from the queue's capacity, so that is raised until all rows are in.
	capacity := max(p.Pool, 1+rows/p.Graph.Degree)
	if err := s.prepareFor(p, capacity, 1); err != nil {
		return err
	}
	s.adopt(shared.trail, shared.scores)
	for i := 1; i < shared.workers(); i++ {
		helper := shared.workerSlots[i].worker
		s.adopt(helper.trail, helper.scored())
	}
	s.note(TookOver)
	s.Scored = rows
	s.trailLost = s.trailLost || report.trailLost
	s.queue.Capacity = p.Pool

	// The workers have expanded everything up to the bound.
	s.reoffer(0, len(s.trail), 0, s.bound)
	for i := range s.queue.Entries {
		s.queue.Entries[i] |= vectors.Expanded
	}
	s.queue.Cursor = len(s.queue.Entries)
	return nil
}
