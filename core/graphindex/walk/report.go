package walk

import (
	"math"
	"slices"

	"annpar/core/store"
	"annpar/core/vectors"
)

// At the end of a shared walk, each worker weighs and rescores its own candidates. They add up
// their reports and merge their hits along a binary tree, whose root is the leader.

// slackSigmas widen what a worker rescores, since it knows only roughly where the results end.
const slackSigmas = 0.5

// A report is what some workers have found in a walk.
type report struct {
	evidence Evidence          // its counts alone
	last     vectors.Candidate // that was expanded
	depth    int               // of their shares of the results, in their queues
	// These are the best scores that have not been looked at again: in the walk's terms, and on finer codes.
	nextLeft, nextRefined float32
	refinedHorizon        float32 // above which candidates on finer codes were dropped
	coarse, trailLost     bool
}

func (r *report) add(other *report) {
	r.evidence.addCounts(&other.evidence)
	r.last = max(r.last, other.last)
	r.depth += other.depth
	r.nextLeft = min(r.nextLeft, other.nextLeft)
	r.nextRefined = min(r.nextRefined, other.nextRefined)
	r.refinedHorizon = min(r.refinedHorizon, other.refinedHorizon)
	r.coarse = r.coarse || other.coarse
	r.trailLost = r.trailLost || other.trailLost
}

// endWalk leaves the report and the hits of the worker, and of those below it in the tree, at its seat.
func (w *worker) endWalk() error {
	s := w.seat
	s.worker, s.report = w, report{trailLost: w.trailLost}
	if w.table.plan.MayWiden {
		if err := w.weighShare(); err != nil {
			return err
		}
	}
	if err := w.rescoreShare(); err != nil {
		return err
	}
	w.note(Rescored)
	for step := 1; w.index&step == 0 && w.index+step < len(w.table.seats); step *= 2 {
		child := &w.table.seats[w.index+step]
		if !w.await(func() bool { return child.reported.Load() == w.round }) {
			return errAbandoned
		}
		w.noteMerge(w.index + step)
		s.report.add(&child.report)
		s.best.Merge(&child.best)
	}
	s.reported.Store(w.round)
	w.note(Reported)
	return nil
}

// These are the places of a worker's landmarks in a notice.
const (
	shownNearest = iota
	shownJudged
	shownBest
)

// weighShare counts the worker's part of the walk's evidence, by landmarks that all workers agree on.
func (w *worker) weighShare() error {
	p, r, at := &w.table.plan, &w.seat.report, &w.landmarks
	expanded := w.Candidates()[:vectors.UpTo(w.Candidates(), w.bound.Score())]
	shown := [markCount]float32{shownNearest: store.Unbounded}
	*at = landmarks{}
	if len(expanded) > 0 {
		*at = p.landmarksIn(w.Candidates(), len(expanded), w.table.ownRank(p.K, w.index))
		shown = [markCount]float32{shownNearest: at.nearest.Score(), shownJudged: at.judged.Score(), shownBest: at.best}
	}
	notices := w.compare(shown)
	if notices == nil {
		return errAbandoned
	}
	at.agree(notices, p.K)
	at.frontier = min(w.bound.Score(), math.MaxFloat32)
	r.evidence.count(expanded, w.scored(), at)
	r.evidence.Rows, r.last = len(w.trail), at.last
	return nil
}

// agree moves a worker's landmarks to about where those of the merged queue lie, of which k are wanted.
func (at *landmarks) agree(notices []notice, k int) {
	var buffer [MaxWorkers]float32
	var judgedSum, bestSum float64
	nearest := buffer[:0]
	for i := range notices {
		if shown := &notices[i].scores; shown[shownNearest] < store.Unbounded {
			nearest = append(nearest, shown[shownNearest])
			judgedSum += float64(shown[shownJudged])
			bestSum += float64(shown[shownBest])
		}
	}
	if len(nearest) == 0 {
		return
	}
	slices.Sort(nearest)
	judged := float32(judgedSum / float64(len(nearest)))
	if k <= len(nearest) { // most workers have no result at all
		judged = min(judged, nearest[k-1])
	}
	at.nearest = vectors.NewCandidate(0, nearest[0])
	at.before = math.Nextafter32(nearest[0], -store.Unbounded)
	at.judged = vectors.NewCandidate(at.judged.Slot(), judged)
	at.best = max(float32(bestSum/float64(len(nearest))), nearest[0])
}

// sharedEvidence is that of all workers. The leader calls it.
func (w *worker) sharedEvidence() Evidence {
	r, at := &w.seat.report, w.landmarks
	e := r.evidence
	if e.Expanded > 0 {
		at.last, at.frontier = r.last, r.last.Score()
		e.measureMargin(&w.table.plan, &at)
	}
	return e
}

// rescoreShare rescores the worker's part of the results into its seat, and leaves the rest of its candidates there.
func (w *worker) rescoreShare() error {
	t, p, s := w.table, &w.table.plan, w.seat
	if err := s.best.Reset(p.K, p.Bound, nil); err != nil {
		return err
	}
	if err := w.readyFor(p); err != nil {
		return err
	}
	w.Best, s.best = s.best, w.Best
	defer func() { w.Best, s.best = s.best, w.Best }()

	s.report.depth = p.DepthOf(w.Candidates(), t.share(p.K))
	reached := float64(w.marks[markResults])
	if p.Precision == vectors.Sketch {
		// Noise has brought the k-th candidate nearer than the k-th result, which no worker knows yet.
		limit := p.Gauge.Beyond(reached, doubtSigmas(p.beam)+slackSigmas)
		s.report.coarse = p.blind(&w.Walker, w.doubt(p, &w.Walker, 0, limit), len(t.seats))
		s.left = w.Candidates()[vectors.UpTo(w.Candidates(), limit):]
	} else {
		s.left = w.RerankWithin(&p.Plan, w.Candidates(), float64(p.Gauge.Beyond(min(reached, p.Estimate(p.Bound)), slackSigmas)))
	}
	s.report.nextLeft = firstScore(s.left)
	if p.fine.Code == nil {
		return nil
	}
	notices := w.compare([markCount]float32{markResults: w.refined.ScoreAt(t.ownRank(p.K, w.index))})
	if notices == nil {
		return errAbandoned
	}
	finer := w.finer(p)
	reached = min(float64(meanScores(notices)[markResults]), finer.Estimate(p.Bound))
	s.refined = w.RerankWithin(finer, w.refined.Entries, float64(finer.Gauge.Beyond(reached, slackSigmas)))
	s.report.nextRefined, s.report.refinedHorizon = firstScore(s.refined), w.refined.ScoreAt(w.refined.Capacity)
	return nil
}

func firstScore(candidates []vectors.Candidate) float32 {
	if len(candidates) == 0 {
		return store.Unbounded
	}
	return candidates[0].Score()
}

// concludeShared is for the leader. It rescores whatever the marks have left out,
// so the result does not rest on how well they were estimated.
func (w *worker) concludeShared() vectors.Answer {
	t, p, r := w.table, &w.table.plan, &w.seat.report
	w.Best.Merge(&w.seat.best)
	coarse := r.coarse
	if p.fine.Code != nil {
		finer := w.finer(p)
		limit := finer.Gauge.Beyond(finer.Estimate(w.Best.Bound()), vectors.RerankSigmas)
		if r.nextRefined <= limit {
			w.rescoreSeats(finer, limit, func(s *seat) []vectors.Candidate { return s.refined })
		}
		coarse = coarse || w.Answer(finer, 0, -store.Unbounded, r.refinedHorizon).Coarse
	}
	reached := w.marks[markResults]
	limit := p.Gauge.Beyond(w.Edge(&p.Plan, reached), vectors.RerankSigmas)
	if r.nextLeft <= limit {
		w.rescoreSeats(&p.Plan, limit, func(s *seat) []vectors.Candidate { return s.left })
	}
	answer := w.Answer(&p.Plan, r.depth*p.K/(t.share(p.K)*len(t.seats)), reached, w.ceiling.Score())
	if p.Precision == vectors.Sketch {
		answer.Coarse = coarse
	}
	return answer
}

// rescoreSeats rescores some sorted candidates of each seat, up to a score. It takes them together, so that their cache misses overlap.
func (w *worker) rescoreSeats(p *vectors.Plan, limit float32, candidatesOf func(*seat) []vectors.Candidate) {
	held := w.held[:0]
	for i := range w.table.seats {
		for _, candidate := range candidatesOf(&w.table.seats[i]) {
			if candidate > vectors.LastWithScore(limit) {
				break
			}
			if len(held) == cap(held) {
				w.Rerank(p, held)
				held = held[:0]
			}
			held = append(held, candidate)
		}
	}
	w.Rerank(p, held)
}
