package search

import (
	"math"
	"slices"

	"annpar/core/simd"
	"annpar/core/store"
)

const (
	// A candidate is rescored if its code score is within this many standard
	// deviations of beating the k-th result.
	rescoreSigmas = 3
	// The queue must reach this many beyond the k-th result for the codes to be trusted.
	trustSigmas = 1
)

// poolFor is how many candidates a walk keeps so that rescoring has enough to choose from.
func poolFor(k int) int { return k + k/4 + 10 }

// A rescorer turns candidates into exact hits.
type rescorer struct {
	best   store.Best
	slots  [256]uint32
	scores [256]float32
}

// rescore offers the candidates, with their exact scores, to best.
func (r *rescorer) rescore(p *plan, candidates []Candidate) {
	table := p.view.Table()
	for len(candidates) > 0 {
		n := min(len(candidates), len(r.slots))
		for i, candidate := range candidates[:n] {
			r.slots[i], r.scores[i] = candidate.Slot(), candidate.Score()
		}
		p.view.PrefetchRecords(r.slots[:n])
		if p.onCodes {
			table.Score(simd.Address(p.query), r.slots[:n], r.scores[:])
		}
		r.best.Offer(r.slots[:n], r.scores[:], p.view.Records.Items, p.view.Write)
		candidates = candidates[n:]
	}
	r.best.Settle()
}

// rescoreWithin rescores those of the sorted candidates that could lie within a
// code score, and returns the rest.
func (r *rescorer) rescoreWithin(p *plan, candidates []Candidate, score float64) []Candidate {
	n, _ := slices.BinarySearch(candidates, lastWithScore(p.beyond(score, rescoreSigmas)))
	r.rescore(p, candidates[:n])
	return candidates[n:]
}

// kth is the score in the walk's own terms of the k-th best hit so far.
func (r *rescorer) kth(p *plan) float64 {
	if p.onCodes {
		return p.gauge.CodeScore(r.best.Bound())
	}
	return float64(r.best.Bound())
}

// beyond is a walk's score plus some standard deviations of its noise.
func (p *plan) beyond(score, sigmas float64) float32 {
	if !p.onCodes {
		return float32(score)
	}
	if score += sigmas * p.gauge.Noise(score); math.IsNaN(score) {
		return float32(math.Inf(1))
	}
	return float32(score)
}

// trusts reports whether a walk that turned away all above horizon can be
// believed. It cannot if its codes are too coarse to tell the k-th hit from those.
func (r *rescorer) trusts(p *plan, horizon float32) bool {
	return !p.onCodes || horizon >= p.beyond(r.kth(p), trustSigmas)
}
