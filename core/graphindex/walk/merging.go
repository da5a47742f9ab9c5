package walk

import (
	"sync/atomic"

	"annpar/core/simd"
	"annpar/core/vectors"
)

// This is iQAN as its paper has it. The walk goes in rounds. The leader deals the unexpanded candidates
// out, each worker searches on from its own, and when they have all stopped the leader merges their queues.
// They share one visited set, and take turns to check whether it is time to stop: redundancy-aware synchronisation.

// poorGround is the workers' mean update position, as a share of their beam, that calls for a merge.
const poorGround = 0.8

// Rounds are what a table has for this form.
type rounds struct {
	merged Walker // its queue and its visited set are everyone's
	// These are the leader's to write between rounds.
	hands          []vectors.Candidate // dealt round-robin
	active         int                 // how many work in this round; none once the walk is over
	bound, ceiling vectors.Candidate
	marks          [markCount]float32 // once the walk is over

	_        [simd.LineBytes]byte
	number   atomic.Int32
	stopping atomic.Bool
	_        [simd.LineBytes]byte
	reported atomic.Int32 // how many have ended this round
}

// openRounds makes the leader's walk so far everyone's, and deals the first round.
func (t *table) openRounds() error {
	p, r := &t.plan, &t.rounds
	if err := r.merged.prepareFor(p, p.Pool, 1+p.Pool/32); err != nil {
		return err
	}
	r.merged.skip(t.trail...)
	r.merged.trailLost = true // the workers' marks are not on it
	r.merged.queue.Entries = append(r.merged.queue.Entries, t.dealt...)
	if err := t.dealtMemory.Reserve(p.Pool); err != nil {
		return err
	}
	if r.active, r.ceiling = 1, vectors.LastCandidate; p.Ablation&Unstaged != 0 {
		r.active = len(t.seats)
	}
	r.number.Store(0)
	t.dealRound()
	return nil
}

// dealRound takes the unexpanded candidates out of the merged queue, for twice as many workers as before.
func (t *table) dealRound() {
	p, r, q := &t.plan, &t.rounds, &t.rounds.merged.queue
	r.bound = min(vectors.LastWithScore(q.ScoreAt(p.beam)), p.stop().boundIn(q))
	r.ceiling = min(r.ceiling, q.Threshold())
	kept, hands := q.Entries[:0], t.dealtMemory.Items[:0]
	for i, candidate := range q.Entries {
		if i < p.beam && candidate <= r.bound && candidate&vectors.Expanded == 0 {
			hands = append(hands, candidate)
		} else {
			kept = append(kept, candidate)
		}
	}
	q.Entries, r.hands, r.active = kept, hands, min(2*r.active, len(t.seats))
	for i := range t.seats {
		t.seats[i].position.Store(0)
	}
	if len(hands) == 0 {
		r.active = 0
		for m, rank := range t.ranks() {
			r.marks[m] = q.ScoreAt(rank)
		}
	}
	r.stopping.Store(false)
	r.reported.Store(0)
	r.number.Add(1)
}

func (w *worker) sitToMerge() error {
	t, p := w.table, &w.table.plan
	if err := w.prepareSeat(p.Pool, mostPaths(t.share(p.beam))); err != nil {
		return err
	}
	w.visitInCommon(t.rounds.merged.visited)
	w.beam, w.stop = t.share(p.Ef), p.stop()
	w.paths, w.maxPaths = 1, w.pathsFor((w.beam+1)/2)
	if w.index == 0 {
		w.adopt(t.trail, t.scores)
	}
	return w.seat.leftMemory.Reserve(p.Pool)
}

// takeEvery makes the worker's queue its part of some candidates that are dealt to n.
func (w *worker) takeEvery(n int, candidates []vectors.Candidate) {
	w.queue.Entries, w.queue.Cursor, w.ceiling = w.queue.Entries[:0], 0, w.table.rounds.ceiling
	for i := w.index; i < len(candidates) && w.index < n; i += n {
		w.queue.Entries = append(w.queue.Entries, candidates[i])
	}
}

// walkMerging takes part in rounds until the walk is over. The worker's queue is then its part of the merged one.
func (w *worker) walkMerging() error {
	t, r := w.table, &w.table.rounds
	if err := w.sitToMerge(); err != nil {
		return err
	}
	for round := int32(1); w.await(func() bool { return r.number.Load() == round }); round++ {
		if r.active == 0 {
			w.takeEvery(len(t.seats), r.merged.Candidates())
			w.setMarks(r.marks)
			return nil
		}
		if err := w.searchHand(); err != nil {
			return err
		}
		w.seat.left = append(w.seat.leftMemory.Items[:0], w.Candidates()...)
		r.reported.Add(1)
		if w.index > 0 {
			continue
		}
		if !w.await(func() bool { return int(r.reported.Load()) == len(t.seats) }) {
			break
		}
		for i := range t.seats {
			r.merged.queue.Absorb(t.seats[i].left)
		}
		t.dealRound()
	}
	return errAbandoned
}

// searchHand searches on from the candidates that the worker is dealt, until it is time to merge.
func (w *worker) searchHand() error {
	t, r := w.table, &w.table.rounds
	w.takeEvery(r.active, r.hands)
	w.paths = min(max(t.paths/len(t.seats), w.paths, 1), w.maxPaths)
	for steps := 1; ; steps++ {
		if err := w.interruption(); err != nil {
			return err
		}
		picks := w.pick(w.picks.Items[:0], r.bound)
		position := w.beam
		if len(picks) > 0 {
			position = min(w.expand(picks), w.beam)
		}
		w.seat.position.Store(int32(position))
		checks := (steps+w.index)%r.active == 0 && w.ablation&Unchecked == 0
		if checks && t.meanPosition() >= poorGround*float64(w.beam) {
			r.stopping.Store(true)
		}
		staging := r.active < len(t.seats)
		if staging || len(picks) == 0 || r.stopping.Load() {
			return nil
		}
		w.endTurn()
	}
}

func (t *table) meanPosition() float64 {
	sum := 0
	for i := range t.seats[:t.rounds.active] {
		sum += int(t.seats[i].position.Load())
	}
	return float64(sum) / float64(t.rounds.active)
}
