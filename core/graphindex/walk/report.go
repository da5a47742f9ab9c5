package walk

import (
	"annpar/core/store"
	"annpar/core/vectors"
)

// At the end of a shared walk, each worker weighs and reranks its own candidates. They add up
// their reports and merge their hits along a binary tree, whose root is the leader.

// A worker reranks so many standard deviations further, since it knows only roughly where the results end.
const slackSigmas = 0.5

// A report is what some workers have found in a walk.
type report struct {
	evidence Evidence          // its counts alone
	last     vectors.Candidate // that was expanded
	depth    int               // of their parts of the results, in their queues
	// These are the best scores that have not been reranked: in the walk's terms, and on finer codes.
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

// endWalk leaves the report and the hits of the worker, and of those below it in the tree, in its workerSlot.
func (w *worker) endWalk() error {
	own := w.workerSlot
	own.worker = w
	own.report = report{trailLost: w.trailLost}
	if w.shared.plan.MayWiden {
		if err := w.weighOwnPart(); err != nil {
			return err
		}
	}
	if err := w.rerankOwnPart(); err != nil {
		return err
	}
	w.note(Reranked)
	// A worker's children differ from it in one bit of their index, below its own lowest.
	for bit := 1; w.index&bit == 0 && w.index+bit < w.shared.workers(); bit *= 2 {
		child := &w.shared.workerSlots[w.index+bit]
		hasReported := func() bool { return child.reported.Load() == w.round }
		if !w.await(hasReported) {
			return errAbandoned
		}
		w.noteMerge(w.index + bit)
		own.report.add(&child.report)
		own.best.Merge(&child.best)
	}
	own.reported.Store(w.round)
	w.note(Reported)
	return nil
}

// rerankOwnPart reranks the worker's part of the results into its workerSlot, and leaves the rest of its candidates there.
func (w *worker) rerankOwnPart() error {
	p := &w.shared.plan
	own := w.workerSlot
	if err := own.best.Reset(p.K, p.Bound, nil); err != nil {
		return err
	}
	if err := w.resetRefined(p); err != nil {
		return err
	}
	// The reranker fills the workerSlot's hits in place of its own.
	swapBest := func() { w.Best, own.best = own.best, w.Best }
	swapBest()
	defer swapBest()

	candidates := w.Candidates()
	own.report.depth = p.DepthOf(candidates, w.shared.perWorker(p.K))
	reached := float64(w.cutoffs[cutoffResults])
	if p.Precision == vectors.Sketch {
		// Noise has brought the k-th candidate nearer than the k-th result, which no worker knows yet.
		limit := p.Gauge.Beyond(reached, sketchSigmas(p.beam)+slackSigmas)
		reranked := w.rerankTrail(p, &w.Walker, 0, limit)
		own.report.coarse = p.isSketchTooCoarse(&w.Walker, reranked, w.shared.workers())
		own.left = candidates[vectors.UpTo(candidates, limit):]
	} else {
		own.left = w.rerankWithSlack(&p.Plan, candidates, reached)
	}
	own.report.nextLeft = firstScore(own.left)
	if p.refines() {
		return w.rerankOwnRefined()
	}
	return nil
}

// rerankOwnRefined reranks the best of what the worker has scored on finer codes. The workers first agree on where those end.
func (w *worker) rerankOwnRefined() error {
	p := &w.shared.plan
	own := w.workerSlot
	ownReached := w.refined.ScoreAt(w.shared.ownRank(p.K, w.index))
	notices := w.compare(cutoffScores{cutoffResults: ownReached})
	if notices == nil {
		return errAbandoned
	}
	reached := float64(meanScores(notices)[cutoffResults])
	own.refined = w.rerankWithSlack(w.finer(p), w.refined.Entries, reached)
	own.report.nextRefined = firstScore(own.refined)
	own.report.refinedHorizon = w.refined.ScoreAt(w.refined.Capacity)
	return nil
}

// rerankWithSlack reranks the sorted candidates that may be results, if those end at about some estimate. It returns the rest.
func (w *worker) rerankWithSlack(p *vectors.Plan, candidates []vectors.Candidate, reached float64) []vectors.Candidate {
	edge := min(reached, p.Estimate(p.Bound))
	return w.RerankWithin(p, candidates, float64(p.Gauge.Beyond(edge, slackSigmas)))
}

func firstScore(candidates []vectors.Candidate) float32 {
	if len(candidates) == 0 {
		return store.Unbounded
	}
	return candidates[0].Score()
}

// concludeShared is for the leader. It reranks whatever the workers have wrongly left out,
// so the result does not rest on how well they estimated the cutoffs.
func (w *worker) concludeShared() vectors.Answer {
	shared := w.shared
	p := &shared.plan
	r := &w.workerSlot.report
	w.Best.Merge(&w.workerSlot.best)
	coarse := r.coarse
	if p.refines() {
		finer := w.finer(p)
		limit := finer.Gauge.Beyond(finer.Estimate(w.Best.Bound()), vectors.RerankSigmas)
		if r.nextRefined <= limit {
			w.rerankLeftovers(finer, limit, func(s *workerSlot) []vectors.Candidate { return s.refined })
		}
		coarse = coarse || w.Answer(finer, 0, -store.Unbounded, r.refinedHorizon).Coarse
	}
	reached := w.cutoffs[cutoffResults]
	limit := p.Gauge.Beyond(w.Edge(&p.Plan, reached), vectors.RerankSigmas)
	if r.nextLeft <= limit {
		w.rerankLeftovers(&p.Plan, limit, func(s *workerSlot) []vectors.Candidate { return s.left })
	}
	// Each worker has rounded its part of K up, so their depths are for a few more results.
	roundedK := shared.perWorker(p.K) * shared.workers()
	answer := w.Answer(&p.Plan, r.depth*p.K/roundedK, reached, w.ceiling.Score())
	if p.Precision == vectors.Sketch {
		answer.Coarse = coarse
	}
	return answer
}

// rerankLeftovers reranks some sorted candidates of each worker, up to a score. It takes them together, so that their cache misses overlap.
func (w *worker) rerankLeftovers(p *vectors.Plan, limit float32, candidatesOf func(*workerSlot) []vectors.Candidate) {
	held := w.held[:0]
	for i := range w.shared.workerSlots {
		for _, candidate := range candidatesOf(&w.shared.workerSlots[i]) {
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
