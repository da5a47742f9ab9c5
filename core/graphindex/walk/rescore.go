package walk

import (
	"slices"

	"annpar/core/simd"
	"annpar/core/store"
)

const (
	// A candidate is rescored if its code score is within this many standard
	// deviations of beating the k-th result.
	rescoreSigmas = 3
	// The queue must reach this many beyond the k-th result for the codes to be trusted.
	trustSigmas = 2
)

// poolFor is how many candidates a walk keeps so that rescoring has enough to choose from.
func poolFor(k int) int { return k + k/4 + 10 }

// A rescorer turns candidates into exact hits.
type rescorer struct {
	best      store.Best
	slots     [256]uint32
	scores    [256]float32
	keys      [2][256 + simd.KeySlack]Candidate
	held      [2*256 + simd.KeySlack]Candidate
	gaps      [256/4 + 1]byte
	refined   queue // what a sketch has left in doubt, by finer codes
	finerPlan plan
	rescoring Work // since its last Event
}

func (r *rescorer) release() {
	r.best.Release()
	r.refined.release()
}

// rescore offers the permitted candidates, with their exact scores, to best.
func (r *rescorer) rescore(p *plan, candidates []Candidate) {
	for group := range slices.Chunk(candidates, len(r.slots)) {
		if p.Err() != nil {
			return
		}
		r.offer(p, r.permitted(p, group))
	}
	r.best.Settle()
}

// permitted unpacks those of a group of candidates that may be returned.
func (r *rescorer) permitted(p *plan, group []Candidate) []uint32 {
	slots := r.slots[:len(group)]
	for i, candidate := range group {
		slots[i], r.scores[i] = candidate.Slot(), candidate.Score()
	}
	if p.sieves {
		return r.sieve(p, slots)
	}
	return slots
}

func (r *rescorer) offer(p *plan, slots []uint32) {
	r.rescoring.Batches++
	r.rescoring.Rescored += len(slots)
	p.View.PrefetchRecords(slots)
	if p.onCodes() {
		table := p.View.Table()
		table.Score(simd.Address(p.Query), slots, r.scores[:])
	}
	if p.Precision == Sketch {
		slots = r.sort(slots)
	}
	r.best.Offer(slots, r.scores[:], p.View.Records.Items)
}

// sort orders the slots whose scores are good enough, which best then finds little to do about.
func (r *rescorer) sort(slots []uint32) []uint32 {
	sorted, fresh := r.keys[0][:0], simd.Admit(slots, r.scores[:], r.best.Bound(), r.keys[1][:])
	for len(sorted) < len(fresh) {
		part := fresh[len(sorted):min(len(sorted)+simd.MergeMost, len(fresh))]
		simd.Merge(sorted, part, r.gaps[:])
		sorted = sorted[:len(sorted)+len(part)]
	}
	for i, candidate := range sorted {
		slots[i], r.scores[i] = candidate.Slot(), candidate.Score()
	}
	return slots[:len(sorted)]
}

func (r *rescorer) sieve(p *plan, slots []uint32) []uint32 {
	kept := 0
	for i, slot := range slots {
		if p.View.Permits(&p.Mask, slot) {
			slots[kept], r.scores[kept] = slot, r.scores[i]
			kept++
		}
	}
	return slots[:kept]
}

// upTo is how many of the sorted candidates have at most a score.
func upTo(candidates []Candidate, score float32) int {
	n, _ := slices.BinarySearch(candidates, lastWithScore(score))
	return n
}

// rescoreWithin rescores those of the sorted candidates that could lie within a
// code score, and returns the rest.
func (r *rescorer) rescoreWithin(p *plan, candidates []Candidate, score float64) []Candidate {
	n := upTo(candidates, p.gauge.Beyond(score, rescoreSigmas))
	r.rescore(p, candidates[:n])
	return candidates[n:]
}

// depthOf is how many of the sorted candidates it takes to hold k results, or all within the bound.
func (p *plan) depthOf(candidates []Candidate, k int) int {
	if p.Bound < store.Unbounded {
		candidates = candidates[:upTo(candidates, float32(p.walkScore(p.Bound)))]
	}
	if !p.sieves {
		return min(k, len(candidates))
	}
	var slots [32]uint32
	for depth, candidate := range candidates {
		if !p.Mask.Active && depth%len(slots) == 0 {
			group := candidates[depth:min(depth+len(slots), len(candidates))]
			for i := range group {
				slots[i] = group[i].Slot()
			}
			p.View.PrefetchRecords(slots[:len(group)])
		}
		if p.View.Permits(&p.Mask, candidate.Slot()) {
			if k--; k == 0 {
				return depth + 1
			}
		}
	}
	return len(candidates)
}

// finish rescores as much of a queue as can hold results. All above ceiling may have been turned away.
func (r *rescorer) finish(p *plan, q *queue, ceiling Candidate) Answer {
	depth := p.depthOf(q.entries, p.K)
	reached := q.scoreAt(max(depth, 1))
	r.rescore(p, q.entries[:depth])
	r.rescoreWithin(p, q.entries[depth:], r.edge(p, reached))
	return r.answer(p, depth, reached, min(lastWithScore(q.scoreAt(p.pool)), ceiling).Score())
}

// edge is the score, in the walk's own terms, at which the results end: that of the k-th
// best hit so far, or the one that the k-th candidate has reached. The second counts where
// vectors share their rounding error, as in a tight cluster, which the gauge does not know.
func (r *rescorer) edge(p *plan, reached float32) float64 {
	return max(p.walkScore(r.best.Bound()), min(float64(reached), p.walkScore(p.Bound)))
}

func (p *plan) walkScore(exact float32) float64 {
	if p.onCodes() {
		return p.gauge.CodeScore(exact)
	}
	return float64(exact)
}

// answer ends a walk that turned away all above horizon.
func (r *rescorer) answer(p *plan, depth int, reached, horizon float32) Answer {
	coarse := p.onCodes() && !(horizon >= p.gauge.Beyond(r.edge(p, reached), trustSigmas))
	return Answer{Hits: r.best.Settle(), Depth: depth, Coarse: coarse}
}
