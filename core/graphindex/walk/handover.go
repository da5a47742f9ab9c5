package walk

import "annpar/core/vectors"

// takeOver leaves the leader as if it had made the last shared walk alone, so that it can deal that again.
func (s *Searcher) takeOver() error {
	t, p := s.table, &s.table.plan
	rows, lost, bound := s.seat.report.evidence.Rows, s.seat.report.trailLost, s.bound
	if err := t.trailMemory.Reserve(len(s.trail)); err != nil {
		return err
	}
	if err := t.scoreMemory.Reserve(len(s.trail)); err != nil {
		return err
	}
	ownTrail := append(t.trailMemory.Items[:0], s.trail...)
	ownScores := append(t.scoreMemory.Items[:0], s.scored()...)
	if err := s.prepareFor(p, max(p.Pool, 1+rows/p.Graph.Degree), 1); err != nil {
		return err
	}
	s.adopt(ownTrail, ownScores)
	for i := 1; i < len(t.seats); i++ {
		helper := t.seats[i].worker
		s.adopt(helper.trail, helper.scored())
	}
	s.note(TookOver)
	s.Scored = rows
	s.trailLost = s.trailLost || lost
	s.queue.Capacity = p.Pool
	s.reoffer(0, len(s.trail), 0, bound)
	for i := range s.queue.Entries {
		s.queue.Entries[i] |= vectors.Expanded
	}
	s.queue.Cursor = len(s.queue.Entries)
	return nil
}
