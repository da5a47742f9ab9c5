package vectors

import (
	"slices"

	"annpar/core/simd"
	"annpar/core/store"
)

const (
	// A candidate is reranked if its estimate is within RerankSigmas standard deviations of beating the k-th result.
	RerankSigmas = 3
	// The queue must reach this many beyond the k-th result for the codes to be trusted.
	trustSigmas = 2
	// RerankGroup is the most candidates that are fetched at a time.
	RerankGroup = 256
)

// PoolFor is how many candidates to keep, so that reranking has enough to choose k results from.
func PoolFor(k int) int { return k + k/4 + 10 }

// A Reranker turns candidates into exact hits.
type Reranker struct {
	Best store.Best
	// Groups and Fetched count its work, for whoever wants to read and reset them.
	Groups, Fetched int

	// Slots and Scores hold the group in hand. Between calls, its owner may use them.
	Slots  [RerankGroup]uint32
	Scores [RerankGroup]float32

	sorted, unsorted [RerankGroup + simd.KeySlack]Candidate
	gaps             [RerankGroup/4 + 1]byte
}

// Finish reranks as much of a queue as can hold results. All above ceiling may have been turned away from it.
func (r *Reranker) Finish(p *Plan, q *Queue, ceiling Candidate) Answer {
	depth := p.DepthOf(q.Entries, p.K)
	reached := q.ScoreAt(max(depth, 1))
	r.Rerank(p, q.Entries[:depth])
	r.RerankWithin(p, q.Entries[depth:], r.Edge(p, reached))
	horizon := min(LastWithScore(q.ScoreAt(p.Pool)), ceiling).Score()
	return r.Answer(p, depth, reached, horizon)
}

// Rerank offers the permitted candidates, with their exact scores, to Best.
func (r *Reranker) Rerank(p *Plan, candidates []Candidate) {
	for group := range slices.Chunk(candidates, RerankGroup) {
		if p.Err() != nil {
			return
		}
		r.Fetch(p, r.Permitted(p, group))
	}
	r.Best.Settle()
}

// RerankWithin reranks those of some sorted candidates that could lie within an estimate, and returns the rest.
func (r *Reranker) RerankWithin(p *Plan, candidates []Candidate, estimate float64) []Candidate {
	n := UpTo(candidates, p.Gauge.Beyond(estimate, RerankSigmas))
	r.Rerank(p, candidates[:n])
	return candidates[n:]
}

// Permitted unpacks those of a group of candidates that may be returned into Slots and Scores.
func (r *Reranker) Permitted(p *Plan, group []Candidate) []uint32 {
	kept := 0
	for _, candidate := range group {
		if !p.PostFilter || p.View.Permits(&p.Mask, candidate.Slot()) {
			r.Slots[kept] = candidate.Slot()
			r.Scores[kept] = candidate.Score()
			kept++
		}
	}
	return r.Slots[:kept]
}

// Fetch scores the slots that Permitted gave on the vectors themselves, and offers them to Best.
func (r *Reranker) Fetch(p *Plan, slots []uint32) {
	r.Groups++
	r.Fetched += len(slots)
	p.View.PrefetchRecords(slots)
	if p.OnCodes() {
		table := p.View.Table()
		table.Score(simd.Address(p.Query), slots, r.Scores[:])
	}
	if p.Precision == Sketch { // its candidates come in no useful order
		slots = r.sort(slots)
	}
	r.Best.Offer(slots, r.Scores[:], p.View.Records.Items)
}

// sort orders the slots whose scores are good enough, and drops the others. That leaves Best little to do.
func (r *Reranker) sort(slots []uint32) []uint32 {
	admitted := simd.Admit(slots, r.Scores[:], r.Best.Bound(), r.unsorted[:])
	sorted := r.sorted[:0]
	for len(sorted) < len(admitted) {
		end := min(len(sorted)+simd.MergeMost, len(admitted))
		simd.Merge(sorted, admitted[len(sorted):end], r.gaps[:])
		sorted = sorted[:end]
	}
	for i, candidate := range sorted {
		slots[i] = candidate.Slot()
		r.Scores[i] = candidate.Score()
	}
	return slots[:len(sorted)]
}

// Edge is the estimate at which the results end: that of the k-th best hit so far, or the one that the k-th candidate
// has reached. The second counts where vectors share their rounding error, as in a tight cluster, which the gauge does not know.
func (r *Reranker) Edge(p *Plan, reached float32) float64 {
	return max(p.Estimate(r.Best.Bound()), min(float64(reached), p.Estimate(p.Bound)))
}

// Answer ends a search that has turned away all candidates above horizon.
func (r *Reranker) Answer(p *Plan, depth int, reached, horizon float32) Answer {
	// Written this way round, a NaN counts as coarse.
	coarse := p.OnCodes() && !(horizon >= p.Gauge.Beyond(r.Edge(p, reached), trustSigmas))
	return Answer{Hits: r.Best.Settle(), Depth: depth, Coarse: coarse}
}
