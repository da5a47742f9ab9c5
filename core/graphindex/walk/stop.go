package walk

import (
	"annpar/core/store"
	"annpar/core/vectors"
)

// A walk stops where the candidates thin out: none is expanded that scores above the view's Falloff times an
// anchor near the head of the queue. A typical query then expands Ef, an easy one half as many, and a hard one twice.

const (
	// The anchor is at this fraction of the beam, which is twice Ef.
	anchorDivisor = 8
	// This fraction of the beam is always expanded, since copies of the query would stop a walk at once.
	floorDivisor = 4
)

// A stop has the ranks in the queue that the rule looks at. The zero stop never applies.
type stop struct {
	anchor, floor int
	falloff       float32
	radius        float32 // all within it is expanded too
	// If keep is set, what lies both beyond the bound and past this rank is of no use for the results either.
	keep int
}

func (p *plan) stops() bool { return p.Falloff > 0 && !p.widened && p.Ablation&FixedBeam == 0 }

func (p *plan) beamFor(ef int) int {
	if p.stops() {
		return max(ef, min(2*ef, p.View.Count))
	}
	return ef
}

// stopFor is the rule for a beam and a number of results.
func (p *plan) stopFor(beam, depth int) stop {
	if !p.stops() || beam >= p.View.Count {
		return stop{}
	}
	return stop{falloff: p.Falloff, anchor: (beam + anchorDivisor - 1) / anchorDivisor, floor: max(beam/floorDivisor, depth)}
}

// bound is the last candidate to expand, given the scores at the two ranks.
func (s stop) bound(atAnchor, atFloor float32) vectors.Candidate {
	if s.anchor == 0 {
		return vectors.LastCandidate
	}
	return vectors.LastWithScore(max(atAnchor*s.falloff, atFloor, s.radius))
}

func (s stop) boundIn(q *vectors.Queue) vectors.Candidate {
	if s.anchor == 0 {
		return vectors.LastCandidate
	}
	return s.bound(q.ScoreAt(s.anchor), q.ScoreAt(s.floor))
}

// stop is the rule of a search.
func (p *plan) stop() stop {
	s := p.stopFor(p.beam, p.Depth)
	if s.anchor > 0 && !p.PostFilter {
		if s.keep = s.floor; p.Precision != vectors.Sketch {
			s.keep = max(s.floor, vectors.PoolFor(p.Depth))
		}
	}
	if p.Bound < store.Unbounded {
		s.radius = float32(p.Estimate(p.Bound))
	}
	return s
}
