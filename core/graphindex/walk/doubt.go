package walk

import (
	"math"

	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
)

// A sketch guides a walk nearly as well as the vectors do, but cannot say which candidates are
// the results. Far more are in doubt than the queue holds, so they are picked from the walk's trail.

// A reranker also deals with the candidates from a sketch.
type reranker struct {
	vectors.Reranker
	held        [2*vectors.RerankGroup + simd.KeySlack]vectors.Candidate
	refined     vectors.Queue // what a sketch has left in doubt, by finer codes
	refinedRows int           // since the last Event
	finerPlan   vectors.Plan
}

func (r *reranker) release() {
	r.Best.Release()
	r.refined.Release()
}

// doubtSigmas is how many standard deviations beyond the last result a candidate is in doubt. It
// grows with the beam, so that the results missed here stay a small share of those that the walk misses.
func doubtSigmas(beam int) float64 { return 0.75 + 0.22*math.Log2(float64(beam)) }

// MostInDoubt is how many candidates a walk with an effort may leave in doubt.
func MostInDoubt(ef int) int { return 7*ef + 80 }

// blind reports whether so many are in doubt that the sketch cannot have guided a walk, or one of its equal shares.
func (p *plan) blind(w *Walker, doubtful, shares int) bool {
	most := float64(MostInDoubt(p.Ef) / shares)
	nearlyAll := 10*doubtful >= 9*len(w.trail) && doubtful > vectors.PoolFor(p.Depth)/shares+8
	return w.trailLost || nearlyAll || float64(doubtful) > most+4*math.Sqrt(most)
}

// finer is the plan for candidates that have been scored on the finer codes.
func (r *reranker) finer(p *plan) *vectors.Plan {
	finer := &r.finerPlan
	*finer = p.Plan
	finer.Precision = vectors.Codes
	finer.Gauge = p.fine.Gauge
	finer.Pool = 2 * vectors.PoolFor(p.K)
	finer.PostFilter = false
	return finer
}

// doubt looks again at what a walk has scored above one score and up to another, and returns how many that was.
func (r *reranker) doubt(p *plan, w *Walker, above vectors.Candidate, upTo float32) (count int) {
	buffer, last := &r.held, vectors.LastWithScore(upTo)
	held := buffer[:0]
	for start := 0; start < len(w.trail) && p.Err() == nil; start += len(r.Slots) {
		end := min(start+len(r.Slots), len(w.trail))
		n := len(held)
		for _, candidate := range simd.Admit(w.trail[start:end], w.trailScores.Items[start:], min(upTo, math.MaxFloat32), buffer[n:]) {
			buffer[n] = candidate
			if candidate > above && candidate <= last { // which a NaN is not
				n++
			}
		}
		held = buffer[:n]
		for len(held) >= len(r.Slots) || end == len(w.trail) && len(held) > 0 {
			rest := max(len(held)-len(r.Slots), 0)
			r.lookAgain(p, r.Permitted(&p.Plan, held[rest:]))
			held, count = held[:rest], count+len(held)-rest
		}
	}
	r.Best.Settle()
	return count
}

func (r *reranker) lookAgain(p *plan, slots []uint32) {
	if p.fine.Code == nil {
		r.Fetch(&p.Plan, slots)
		return
	}
	r.Groups++
	r.refinedRows += len(slots)
	p.fine.Table.Score(p.fine.Code, slots, r.Scores[:])
	r.refined.Offer(slots, r.Scores[:], vectors.LastCandidate)
}

// readyFor prepares for a walk's candidates.
func (r *reranker) readyFor(p *plan) error {
	if p.fine.Code == nil {
		return nil
	}
	return r.refined.Reset(2*vectors.PoolFor(p.K), len(r.Slots))
}

// finishSketch ends a walk on a sketch. The likeliest candidates show where the results end, and so which others are in doubt.
func (r *reranker) finishSketch(p *plan, w *Walker) vectors.Answer {
	depth := p.DepthOf(w.Candidates(), p.K)
	reached := w.queue.ScoreAt(max(depth, 1))
	likely := float32(min(float64(reached), p.Estimate(p.Bound)))
	if p.fine.Code != nil {
		likely = p.Gauge.Beyond(float64(likely), 1)
	}
	count := r.doubt(p, w, 0, likely)
	edge := r.Edge(&p.Plan, reached)
	if p.fine.Code != nil {
		edge = min(edge, max(p.Estimate(p.fine.Exact(r.refined.ScoreAt(p.K))), float64(reached)))
	}
	if p.Bound < store.Unbounded && len(w.Candidates()) > 0 {
		// All results may lie right on a radius, as the query's copies do, so a small one doubts as much as Depth results would.
		edge = max(edge, float64(w.queue.ScoreAt(min(p.Depth, len(w.Candidates())))))
	}
	count += r.doubt(p, w, vectors.LastWithScore(likely), p.Gauge.Beyond(edge, doubtSigmas(p.beam)))
	coarse := p.blind(w, count, 1) || !(reached < store.Unbounded) && len(w.Candidates()) > 0
	if p.fine.Code != nil {
		coarse = r.Finish(r.finer(p), &r.refined, vectors.LastCandidate).Coarse || coarse
	}
	return vectors.Answer{Hits: r.Best.Settle(), Depth: depth, Coarse: coarse}
}
