package walk

import (
	"sync/atomic"

	"annpar/core/simd"
	"annpar/core/vectors"
)

// This is iQAN as its paper has it. The walk goes in rounds. The leader deals the unexpanded candidates out,
// each worker searches on from its own, and when they have all stopped the leader merges their queues.
//
// The workers share one visited set, and take turns to check whether it is time to merge. They go by their update
// positions, which are the ranks of their best new candidates. The paper calls that redundancy-aware synchronisation.

const (
	// The workers merge once their mean update position is this share of their beam.
	mergePosition = 0.8
	// The merged queue takes in a list's worth of candidates at a time for each so many that it holds.
	candidatesPerList = 32
)

// mergeRounds is what the workers share in this form.
type mergeRounds struct {
	merged Walker // its queue and its visited set are everyone's
	// These are the leader's to write between rounds.
	unexpanded     []vectors.Candidate // dealt round-robin
	active         int                 // how many work in this round; none once the walk is over
	bound, ceiling vectors.Candidate
	cutoffs        cutoffScores // once the walk is over

	_        [simd.LineBytes]byte
	number   atomic.Int32 // of this round, from 1
	stopping atomic.Bool  // whether it is time to merge
	_        [simd.LineBytes]byte
	reported atomic.Int32 // how many have ended this round
}

// openRounds makes the leader's walk so far everyone's, and deals the first round.
func (s *sharedState) openRounds() error {
	p := &s.plan
	r := &s.rounds
	if err := r.merged.prepareFor(p, p.Pool, 1+p.Pool/candidatesPerList); err != nil {
		return err
	}
	r.merged.skip(s.trail...)
	r.merged.trailLost = true // the slots that the workers visit are not on it
	r.merged.queue.Entries = append(r.merged.queue.Entries, s.dealt...)
	if err := s.dealtMemory.Reserve(p.Pool); err != nil {
		return err
	}
	r.ceiling = vectors.LastCandidate
	r.active = 1
	if p.Ablation.has(Unstaged) {
		r.active = s.workers()
	}
	r.number.Store(0)
	s.dealRound()
	return nil
}

// dealRound takes the unexpanded candidates out of the merged queue, for twice as many workers as before.
func (s *sharedState) dealRound() {
	p := &s.plan
	r := &s.rounds
	q := &r.merged.queue
	r.bound = min(vectors.LastWithScore(q.ScoreAt(p.beam)), p.stop().boundIn(q))
	r.ceiling = min(r.ceiling, q.Threshold())
	kept := q.Entries[:0]
	unexpanded := s.dealtMemory.Items[:0]
	for i, candidate := range q.Entries {
		isInBeam := i < p.beam && candidate <= r.bound
		if isInBeam && candidate&vectors.Expanded == 0 {
			unexpanded = append(unexpanded, candidate)
		} else {
			kept = append(kept, candidate)
		}
	}
	q.Entries = kept
	r.unexpanded = unexpanded
	r.active = min(2*r.active, s.workers())
	for i := range s.workerSlots {
		s.workerSlots[i].position.Store(0)
	}
	if len(unexpanded) == 0 {
		r.active = 0
		for c, rank := range s.ranks() {
			r.cutoffs[c] = q.ScoreAt(rank)
		}
	}
	r.stopping.Store(false)
	r.reported.Store(0)
	r.number.Add(1)
}

// walkMerging takes part in rounds until the walk is over. The worker's queue is then its part of the merged one.
func (w *worker) walkMerging() error {
	if err := w.prepareToMerge(); err != nil {
		return err
	}
	r := &w.shared.rounds
	for round := int32(1); ; round++ {
		isDealt := func() bool { return r.number.Load() == round }
		if !w.await(isDealt) {
			return errAbandoned
		}
		if r.active == 0 {
			w.takeEvery(w.shared.workers(), r.merged.Candidates())
			w.setCutoffs(r.cutoffs)
			return nil
		}
		if err := w.searchRound(); err != nil {
			return err
		}
		w.workerSlot.left = append(w.workerSlot.leftMemory.Items[:0], w.Candidates()...)
		r.reported.Add(1)
		if w.isLeader() {
			if err := w.mergeQueues(); err != nil {
				return err
			}
			w.shared.dealRound()
		}
	}
}

// prepareToMerge readies an empty walk on the shared visited set. The leader keeps its trail.
func (w *worker) prepareToMerge() error {
	shared := w.shared
	p := &shared.plan
	if err := w.prepareShared(p.Pool, mostPaths(shared.perWorker(p.beam))); err != nil {
		return err
	}
	w.shareVisited(shared.rounds.merged.visited)
	w.beam = shared.perWorker(p.Ef)
	w.stop = p.stop()
	w.paths = 1
	w.maxPaths = w.pathsFor((w.beam + 1) / 2)
	if w.isLeader() {
		w.adopt(shared.trail, shared.scores)
	}
	return w.workerSlot.leftMemory.Reserve(p.Pool)
}

// takeEvery makes the worker's queue its part of some candidates that are dealt to n workers.
func (w *worker) takeEvery(n int, candidates []vectors.Candidate) {
	w.queue.Clear()
	w.ceiling = w.shared.rounds.ceiling
	if w.index >= n {
		return
	}
	for i := w.index; i < len(candidates); i += n {
		w.queue.Entries = append(w.queue.Entries, candidates[i])
	}
}

// searchRound searches on from the candidates that the worker is dealt, until it is time to merge.
func (w *worker) searchRound() error {
	shared := w.shared
	r := &shared.rounds
	w.takeEvery(r.active, r.unexpanded)
	w.paths = min(max(shared.paths/shared.workers(), w.paths, 1), w.maxPaths)
	for steps := 1; ; steps++ {
		if err := w.interruption(); err != nil {
			return err
		}
		picks := w.pick(r.bound)
		position := w.beam
		if len(picks) > 0 {
			position = min(w.expand(picks), w.beam)
		}
		w.workerSlot.position.Store(int32(position))
		isTurnToCheck := (steps+w.index)%r.active == 0 && !w.ablation.has(Unchecked)
		if isTurnToCheck && shared.meanPosition() >= mergePosition*float64(w.beam) {
			r.stopping.Store(true)
		}
		isStaging := r.active < shared.workers() // a round is one step until all are at work
		if isStaging || len(picks) == 0 || r.stopping.Load() {
			return nil
		}
		w.endTurn()
	}
}

// mergeQueues is for the leader. It waits until all have ended the round, and merges what they have left.
func (w *worker) mergeQueues() error {
	shared := w.shared
	r := &shared.rounds
	allHaveReported := func() bool { return int(r.reported.Load()) == shared.workers() }
	if !w.await(allHaveReported) {
		return errAbandoned
	}
	for i := range shared.workerSlots {
		r.merged.queue.Absorb(shared.workerSlots[i].left)
	}
	return nil
}

// meanPosition is the mean update position of the active workers.
func (s *sharedState) meanPosition() float64 {
	sum := 0
	for i := range s.rounds.active {
		sum += int(s.workerSlots[i].position.Load())
	}
	return float64(sum) / float64(s.rounds.active)
}
