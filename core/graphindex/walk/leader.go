package walk

import (
	"errors"

	"annpar/core/parallel"
	"annpar/core/vectors"
)

// This is the caller's side of a shared walk: it calls the crew, leads it, and dismisses it.

// runShared is a walk with helpers. If it reports false, the walk has to be made again.
func (s *Searcher) runShared(r *Request) (sparse vectors.Answer, done bool, err error) {
	c := s.vacantCrew()
	c.open(r)
	p := &s.plan
	*p = c.plan
	p.Progress, s.progress = r.Progress, r.Progress
	if sparse, err := s.begin(p); sparse.Sparse || err != nil {
		return sparse, true, err
	}
	n := s.leadAlone(p)
	if n == 1 {
		s.Dismiss()
		s.walkOn(p)
		return vectors.Answer{}, true, c.failure.Err()
	}
	if err := c.deal(&s.Walker, n); err != nil {
		return vectors.Answer{}, false, err
	}
	c.seated.Store(int32(n))
	c.walks.Store(1)
	s.noteDeal(len(c.dealt) + len(c.trail))
	done, err = s.settle(s.joinWalk(&c.table, 0))
	return vectors.Answer{}, done, err
}

// leadAlone takes the first steps, while the walk is too narrow to share and
// helpers are on their way. It returns how many workers are to go on.
func (s *Searcher) leadAlone(p *plan) int {
	c, workers := s.crew, p.Workers
	for expanded := 0; !c.abandoned.Load() && !s.trailLost; {
		present := 1 + int(c.arrived.Load())
		// It waits for those who are missing until that has cost about half as much as going on without them would.
		waitedEnough := 2*expanded*present*workers >= p.Ef*(workers-present)
		wideEnough := p.Merging || expanded >= min(present, s.maxPaths, openingNodes)
		if present > 1 && waitedEnough && wideEnough {
			return present
		}
		expanded += s.paths
		if expanded > p.Ef || p.Err() != nil || !s.step() {
			break
		}
		c.staff.Invite(workers - 1)
	}
	return 1
}

// canWidenInPlace reports whether the seated workers should take the last walk further, if so many are wanted for that.
func (s *Searcher) canWidenInPlace(workers int) bool {
	return !s.plan.Merging && !s.seat.report.trailLost && workers < 2*len(s.table.seats)
}

// widenShared has the seated workers go on under the searcher's plan. If it reports false, the walk has to be made again.
func (s *Searcher) widenShared() (done bool, err error) {
	c := s.crew
	c.plan = s.plan
	c.plan.Progress = nil
	if err := c.exchange.resize(c.plan.mailboxSlots(len(c.seats))); err != nil {
		return false, err
	}
	if err := s.Best.Reset(s.plan.K, s.plan.Bound, s.plan.Progress); err != nil {
		return false, err
	}
	s.helped = false
	c.walks.Add(1)
	s.noteDeal(0)
	return s.settle(s.widenWalk())
}

// settle takes the outcome of the leader's part in a walk, and reports whether the walk is done.
func (s *Searcher) settle(outcome error) (done bool, err error) {
	c := s.crew
	if outcome == nil {
		s.helped = true
		return true, nil
	}
	c.abandoned.Store(true)
	if s.progress.Err() == nil {
		parallel.ReportStall(parallel.Now() - c.started)
	}
	s.Dismiss()
	if !errors.Is(outcome, errAbandoned) {
		return false, outcome
	}
	return false, c.failure.Err()
}

// Dismiss lets the helpers of the last walk go. It must follow every Walk, after any Widen and Conclude.
func (s *Searcher) Dismiss() {
	c, completed := s.crew, s.helped
	s.helped = false
	if c == nil || !c.inSession {
		return
	}
	inWalk := c.walks.Swap(dismissed) > 0 && !completed
	c.inSession, c.accepted = false, int32(c.staff.Withdraw())
	if !inWalk {
		return
	}
	c.abandoned.Store(true)
	if parallel.AwaitBriefly(c.isVacant) {
		return
	}
	// The helpers that are still in the walk need the view and the mask to stay mapped.
	mask, lease := c.plan.Mask, c.plan.Lease
	mask.Retain()
	lease.Retain()
	s.crew = nil
	go func() {
		c.releaseOnceVacant()
		mask.Release()
		lease.Release()
	}()
}

// vacantCrew returns a crew that no helper is reading.
func (s *Searcher) vacantCrew() *crew {
	if s.crew != nil && !parallel.AwaitBriefly(s.crew.isVacant) {
		s.dropCrew()
	}
	if s.crew == nil {
		s.crew = newCrew()
	}
	return s.crew
}

// dropCrew frees a dismissed crew, without waiting for its helpers to leave.
func (s *Searcher) dropCrew() {
	c := s.crew
	s.crew = nil
	switch {
	case c == nil:
	case c.isVacant():
		c.release()
	default:
		go c.releaseOnceVacant()
	}
}
