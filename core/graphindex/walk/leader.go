package walk

import (
	"errors"

	"annpar/core/parallel"
	"annpar/core/tuning"
	"annpar/core/vectors"
)

// This is the caller's side of a shared walk. It invites helpers, walks alone until they
// have come, deals its candidates out, does its own part as worker 0, and dismisses them.

// The leader expands this many nodes of the bottom level alone. Rounds would cost more than steps that small.
var openingNodes = tuning.Int("OPENING_NODES", 2)

// walkShared is a walk with helpers. If it reports false, the walk has to be made again.
func (s *Searcher) walkShared(r *Request) (sparse vectors.Answer, done bool, err error) {
	sw := s.vacantSharedWalk()
	sw.open(r)
	p := &s.plan
	*p = sw.plan
	p.Progress = r.Progress
	s.progress = r.Progress
	sparse, err = s.begin(p)
	if sparse.Sparse || err != nil {
		return sparse, true, err
	}
	workers := s.leadAlone(p)
	if workers == 1 {
		s.Dismiss()
		s.finishAlone(p)
		return vectors.Answer{}, true, sw.job.Err()
	}
	if err := sw.deal(&s.Walker, workers); err != nil {
		return vectors.Answer{}, false, err
	}
	sw.working.Store(int32(workers))
	sw.walks.Store(1)
	s.noteDeal(len(sw.dealt) + len(sw.trail))
	outcome := s.joinWalk(&sw.sharedState, 0)
	done, err = s.settle(outcome)
	return vectors.Answer{}, done, err
}

// leadAlone takes the first steps, while the walk has too few paths to share and
// helpers are on their way. It returns how many workers are to go on.
func (s *Searcher) leadAlone(p *plan) int {
	sw := s.sharedWalk
	wanted := p.Workers
	expanded := 0
	for !sw.abandoned.Load() && !s.trailLost {
		present := 1 + sw.job.Arrived()
		// It waits for those who are missing until that has cost about half as much as going on without them would.
		waitedEnough := 2*expanded*present*wanted >= p.Ef*(wanted-present)
		wideEnough := p.Merging || expanded >= min(present, s.maxPaths, openingNodes)
		if present > 1 && waitedEnough && wideEnough {
			return present
		}
		expanded += s.paths
		if expanded > p.Ef || p.Err() != nil {
			break
		}
		stepped := s.step()
		if !stepped {
			break
		}
		sw.pool.Invite(wanted - 1)
	}
	return 1
}

// canWidenInPlace reports whether the same workers should take the last walk further, if so many are wanted for that.
func (s *Searcher) canWidenInPlace(wanted int) bool {
	areEnough := wanted < 2*s.shared.workers()
	return areEnough && !s.plan.Merging && !s.workerSlot.report.trailLost
}

// widenShared has the same workers go on under the searcher's plan. If it reports false, the walk has to be made again.
func (s *Searcher) widenShared() (done bool, err error) {
	sw := s.sharedWalk
	sw.plan = s.plan
	sw.plan.Progress = nil
	if err := sw.exchange.resize(sw.plan.mailboxSlots(sw.workers())); err != nil {
		return false, err
	}
	if err := s.Best.Reset(s.plan.K, s.plan.Bound, s.plan.Progress); err != nil {
		return false, err
	}
	s.helped = false
	sw.walks.Add(1)
	s.noteDeal(0)
	outcome := s.widenWalk()
	return s.settle(outcome)
}

// settle takes the outcome of the leader's part in a walk, and reports whether the walk is done.
func (s *Searcher) settle(outcome error) (done bool, err error) {
	if outcome == nil {
		s.helped = true
		return true, nil
	}
	sw := s.sharedWalk
	sw.abandoned.Store(true)
	if s.progress.Err() == nil {
		parallel.ReportStall(parallel.Now() - sw.started)
	}
	s.Dismiss()
	if errors.Is(outcome, errAbandoned) {
		return false, sw.job.Err()
	}
	return false, outcome
}

// Dismiss lets the helpers of the last walk go. It must follow every Walk, after any Widen and Conclude.
func (s *Searcher) Dismiss() {
	completed := s.helped
	s.helped = false
	sw := s.sharedWalk
	if sw == nil || !sw.isOpen {
		return
	}
	begun := sw.walks.Swap(dismissed)
	sw.isOpen = false
	sw.pool.Withdraw()
	if begun <= 0 || completed {
		return
	}
	sw.abandoned.Store(true)
	if !parallel.AwaitBriefly(sw.job.AllHelpersReturned) {
		s.leaveHelpersBehind()
	}
}

// leaveHelpersBehind hands the shared walk over to the helpers that are still in it. The view and the mask stay mapped until they leave.
func (s *Searcher) leaveHelpersBehind() {
	sw := s.sharedWalk
	s.sharedWalk = nil
	mask := sw.plan.Mask
	lease := sw.plan.Lease
	mask.Retain()
	lease.Retain()
	go func() {
		sw.releaseOnceVacant()
		mask.Release()
		lease.Release()
	}()
}

// vacantSharedWalk returns one that no helper is reading.
func (s *Searcher) vacantSharedWalk() *sharedWalk {
	if s.sharedWalk != nil && !parallel.AwaitBriefly(s.sharedWalk.job.AllHelpersReturned) {
		s.dropSharedWalk()
	}
	if s.sharedWalk == nil {
		s.sharedWalk = newSharedWalk()
	}
	return s.sharedWalk
}

// dropSharedWalk frees one whose helpers are dismissed, without waiting for them to leave.
func (s *Searcher) dropSharedWalk() {
	sw := s.sharedWalk
	if sw == nil {
		return
	}
	s.sharedWalk = nil
	if sw.job.AllHelpersReturned() {
		sw.release()
	} else {
		go sw.releaseOnceVacant()
	}
}
