package walk

import (
	"annpar/core/store"
	"annpar/core/vectors"
)

// A walk stops where the candidates thin out. It expands none that scores above Falloff times a candidate
// near the head of the queue. A typical query then expands Ef, an easy one half as many, and a hard one twice as many.

const (
	// The head is at this fraction of the beam, which is twice Ef.
	headDivisor = 8
	// This fraction of the beam is always expanded, since duplicates of the query would stop a walk at once.
	floorDivisor = 4
)

// A stopRule says which candidates are too far to expand. The zero rule never applies.
type stopRule struct {
	head    int // the rank whose score the falloff multiplies
	floor   int // the rank up to which all is expanded
	falloff float32
	radius  float32 // all within it is expanded too
	// If keep is set, what lies both beyond the bound and past this rank is of no use for the results either.
	keep int
}

// bound is the last candidate to expand, given the scores at the two ranks.
func (s stopRule) bound(atHead, atFloor float32) vectors.Candidate {
	if s.head == 0 {
		return vectors.LastCandidate
	}
	return vectors.LastWithScore(max(atHead*s.falloff, atFloor, s.radius))
}

// boundIn is the last candidate of a queue to expand.
func (s stopRule) boundIn(q *vectors.Queue) vectors.Candidate {
	if s.head == 0 {
		return vectors.LastCandidate
	}
	return s.bound(q.ScoreAt(s.head), q.ScoreAt(s.floor))
}

// hasStopRule is false if the walk expands a fixed beam.
func (p *plan) hasStopRule() bool { return p.Falloff > 0 && !p.widened && !p.Ablation.has(FixedBeam) }

// beamFor is the most candidates that a walk with some ef may expand.
func (p *plan) beamFor(ef int) int {
	if p.hasStopRule() {
		return max(ef, min(2*ef, p.View.Count))
	}
	return ef
}

// stopFor is the rule for a beam and a number of results.
func (p *plan) stopFor(beam, depth int) stopRule {
	if !p.hasStopRule() || beam >= p.View.Count {
		return stopRule{}
	}
	return stopRule{
		head:    (beam + headDivisor - 1) / headDivisor,
		floor:   max(beam/floorDivisor, depth),
		falloff: p.Falloff,
	}
}

// stop is the rule of a search.
func (p *plan) stop() stopRule {
	s := p.stopFor(p.beam, p.Depth)
	if s.head > 0 && !p.PostFilter {
		s.keep = s.floor
		if p.Precision != vectors.Sketch { // a sketch's candidates are reranked from the trail, and not from the queue
			s.keep = max(s.floor, vectors.PoolFor(p.Depth))
		}
	}
	if p.Bound < store.Unbounded {
		s.radius = float32(p.Estimate(p.Bound))
	}
	return s
}
