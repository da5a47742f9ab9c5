package walk

import (
	"math"

	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
)

// A sketch guides a walk nearly as well as the vectors do, but cannot say which candidates are the results.
// Far more have to be reranked than the queue holds, so they are picked from the walk's trail.
// If the plan refines, they are scored on finer codes first, and only the best of those on their vectors.

// A reranker is a vectors.Reranker that also deals with the candidates from a sketch.
type reranker struct {
	vectors.Reranker
	held        [2*vectors.RerankGroup + simd.KeySlack]vectors.Candidate // on their way into a group
	refined     vectors.Queue                                            // the best by the finer codes
	refinedRows int                                                      // since the last Event
	finerPlan   vectors.Plan
}

func (r *reranker) release() {
	r.Best.Release()
	r.refined.Release()
}

// sketchSigmas is up to how many standard deviations beyond the last result a candidate is reranked. It
// grows with the beam, so that the results missed here stay a small share of those that the walk misses.
func sketchSigmas(beam int) float64 { return 0.75 + 0.22*math.Log2(float64(beam)) }

// MostReranked is how many candidates a walk with some effort may have to rerank, if its sketch is fine enough.
func MostReranked(ef int) int { return 7*ef + 80 }

// isSketchTooCoarse reports whether one of some equal workers has reranked so many that the sketch cannot have guided it.
func (p *plan) isSketchTooCoarse(w *Walker, reranked, workers int) bool {
	isNearlyAll := 10*reranked >= 9*len(w.trail)
	isMoreThanPool := reranked > vectors.PoolFor(p.Depth)/workers+8
	allowed := float64(MostReranked(p.Ef) / workers)
	isTooMany := float64(reranked) > allowed+4*math.Sqrt(allowed) // by more than chance explains
	return w.trailLost || isTooMany || (isNearlyAll && isMoreThanPool)
}

// refinedPool is how many candidates are kept on the finer codes.
func (p *plan) refinedPool() int { return 2 * vectors.PoolFor(p.K) }

// resetRefined prepares for a walk's candidates.
func (r *reranker) resetRefined(p *plan) error {
	if !p.refines() {
		return nil
	}
	return r.refined.Reset(p.refinedPool(), vectors.RerankGroup)
}

// finer is the plan for candidates that have been scored on the finer codes.
func (r *reranker) finer(p *plan) *vectors.Plan {
	finer := &r.finerPlan
	*finer = p.Plan
	finer.Precision = vectors.Codes
	finer.Gauge = p.fine.Gauge
	finer.Pool = p.refinedPool()
	finer.PostFilter = false
	return finer
}

// finishSketch ends a walk on a sketch. It reranks the likeliest candidates
// first, since they show where the results end, and so which others have to be reranked.
func (r *reranker) finishSketch(p *plan, w *Walker) vectors.Answer {
	depth := p.DepthOf(w.Candidates(), p.K)
	reached := w.queue.ScoreAt(max(depth, 1))
	likely := float32(min(float64(reached), p.Estimate(p.Bound)))
	if p.refines() {
		likely = p.Gauge.Beyond(float64(likely), 1)
	}
	reranked := r.rerankTrail(p, w, 0, likely)
	limit := p.Gauge.Beyond(r.sketchEdge(p, w, reached), sketchSigmas(p.beam))
	reranked += r.rerankTrail(p, w, vectors.LastWithScore(likely), limit)

	hasOverflowed := len(w.Candidates()) > 0 && !(reached < store.Unbounded) // Written this way round, a NaN counts.
	coarse := hasOverflowed || p.isSketchTooCoarse(w, reranked, 1)
	if p.refines() {
		onFinerCodes := r.Finish(r.finer(p), &r.refined, vectors.LastCandidate)
		coarse = coarse || onFinerCodes.Coarse
	}
	return vectors.Answer{Hits: r.Best.Settle(), Depth: depth, Coarse: coarse}
}

// sketchEdge is the estimate on the sketch at which the results end, by what has been reranked so far.
func (r *reranker) sketchEdge(p *plan, w *Walker, reached float32) float64 {
	edge := r.Edge(&p.Plan, reached)
	if p.refines() {
		byFinerCodes := p.Estimate(p.fine.Exact(r.refined.ScoreAt(p.K)))
		edge = min(edge, max(byFinerCodes, float64(reached)))
	}
	if p.Bound < store.Unbounded && len(w.Candidates()) > 0 {
		// All results may lie right on a radius, as the query's duplicates do. So a small one reranks as much as Depth results would.
		atDepth := w.queue.ScoreAt(min(p.Depth, len(w.Candidates())))
		edge = max(edge, float64(atDepth))
	}
	return edge
}

// rerankTrail reranks what a walk has scored above a candidate and up to a score, and returns how many that was.
func (r *reranker) rerankTrail(p *plan, w *Walker, above vectors.Candidate, upTo float32) (count int) {
	const group = vectors.RerankGroup
	last := vectors.LastWithScore(upTo)
	finiteLimit := min(upTo, math.MaxFloat32) // skipped slots have an infinite score
	held := 0
	for start := 0; start < len(w.trail) && p.Err() == nil; start += group {
		end := min(start+group, len(w.trail))
		admitted := simd.Admit(w.trail[start:end], w.trailScores.Items[start:], finiteLimit, r.held[held:])
		for _, candidate := range admitted {
			r.held[held] = candidate
			if candidate > above && candidate <= last { // which a NaN is not
				held++
			}
		}
		// Only whole groups are reranked until the trail ends.
		isLast := end == len(w.trail)
		for held >= group || (isLast && held > 0) {
			rest := max(held-group, 0)
			r.rerankGroup(p, r.Permitted(&p.Plan, r.held[rest:held]))
			count += held - rest
			held = rest
		}
	}
	r.Best.Settle()
	return count
}

// rerankGroup scores some slots on the finer codes, or else on their vectors.
func (r *reranker) rerankGroup(p *plan, slots []uint32) {
	if !p.refines() {
		r.Fetch(&p.Plan, slots)
		return
	}
	r.Groups++
	r.refinedRows += len(slots)
	p.fine.Table.Score(p.fine.Code, slots, r.Scores[:])
	r.refined.Offer(slots, r.Scores[:], vectors.LastCandidate)
}
