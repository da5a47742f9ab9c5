package walk

import (
	"math"

	"annpar/core/simd"
	"annpar/core/store"
)

// A sketch guides a walk nearly as well as the vectors do, but cannot say which candidates are
// the results. Far more are in doubt than the queue holds, so they are picked from the walk's trail.

// doubtSigmas is how many standard deviations beyond the last result a candidate is in doubt. It
// grows with the beam, so that the results missed here stay a small share of those that the walk misses.
func doubtSigmas(beam int) float64 { return 0.75 + 0.22*math.Log2(float64(beam)) }

// MostInDoubt is how many candidates a walk with an effort may leave in doubt.
func MostInDoubt(ef int) int { return 7*ef + 80 }

// blind reports whether so many are in doubt that the sketch cannot have guided a walk, or one of its equal shares.
func (p *plan) blind(w *Walker, doubtful, shares int) bool {
	most := float64(MostInDoubt(p.Ef) / shares)
	nearlyAll := 10*doubtful >= 9*len(w.trail) && doubtful > poolFor(p.Depth)/shares+8
	return w.trailLost || nearlyAll || float64(doubtful) > most+4*math.Sqrt(most)
}

// finer is the plan for candidates that have been scored on the finer codes.
func (r *rescorer) finer(p *plan) *plan {
	finer := &r.finerPlan
	*finer = *p
	finer.Precision, finer.gauge, finer.pool, finer.sieves = Codes, p.fine.Gauge, 2*poolFor(p.K), false
	return finer
}

// doubt looks again at what a walk has scored above one score and up to another, and returns how many that was.
func (r *rescorer) doubt(p *plan, w *Walker, above Candidate, upTo float32) (count int) {
	buffer, last := &r.held, lastWithScore(upTo)
	held := buffer[:0]
	for start := 0; start < len(w.trail) && p.Err() == nil; start += len(r.slots) {
		end := min(start+len(r.slots), len(w.trail))
		n := len(held)
		for _, candidate := range simd.Admit(w.trail[start:end], w.trailScores.Items[start:], min(upTo, math.MaxFloat32), buffer[n:]) {
			buffer[n] = candidate
			if candidate > above && candidate <= last { // which a NaN is not
				n++
			}
		}
		held = buffer[:n]
		for len(held) >= len(r.slots) || end == len(w.trail) && len(held) > 0 {
			rest := max(len(held)-len(r.slots), 0)
			r.lookAgain(p, r.permitted(p, held[rest:]))
			held, count = held[:rest], count+len(held)-rest
		}
	}
	r.best.Settle()
	return count
}

func (r *rescorer) lookAgain(p *plan, slots []uint32) {
	if p.fine.Code == nil {
		r.offer(p, slots)
		return
	}
	r.rescoring.Batches++
	r.rescoring.Rows += len(slots)
	p.fine.Table.Score(p.fine.Code, slots, r.scores[:])
	r.refined.offer(slots, r.scores[:], lastCandidate)
}

// readyFor prepares for a walk's candidates.
func (r *rescorer) readyFor(p *plan) error {
	if p.fine.Code == nil {
		return nil
	}
	return r.refined.reset(2*poolFor(p.K), len(r.slots))
}

// finishSketch ends a walk on a sketch. The likeliest candidates show where the results end, and so which others are in doubt.
func (r *rescorer) finishSketch(p *plan, w *Walker) Answer {
	depth := p.depthOf(w.Candidates(), p.K)
	reached := w.queue.scoreAt(max(depth, 1))
	likely := float32(min(float64(reached), p.walkScore(p.Bound)))
	if p.fine.Code != nil {
		likely = p.gauge.Beyond(float64(likely), 1)
	}
	count := r.doubt(p, w, 0, likely)
	edge := r.edge(p, reached)
	if p.fine.Code != nil {
		edge = min(edge, max(p.walkScore(p.fine.Exact(r.refined.scoreAt(p.K))), float64(reached)))
	}
	if p.Bound < store.Unbounded && len(w.Candidates()) > 0 {
		// All results may lie right on a radius, as the query's copies do, so a small one doubts as much as Depth results would.
		edge = max(edge, float64(w.queue.scoreAt(min(p.Depth, len(w.Candidates())))))
	}
	count += r.doubt(p, w, lastWithScore(likely), p.gauge.Beyond(edge, doubtSigmas(p.beam)))
	coarse := p.blind(w, count, 1) || !(reached < store.Unbounded) && len(w.Candidates()) > 0
	if p.fine.Code != nil {
		coarse = r.finish(r.finer(p), &r.refined, lastCandidate).Coarse || coarse
	}
	return Answer{Hits: r.best.Settle(), Depth: depth, Coarse: coarse}
}
