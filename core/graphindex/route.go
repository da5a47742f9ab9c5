package graphindex

import (
	"math"

	"annpar/core/effort"
	"annpar/core/engine"
	"annpar/core/graphindex/walk"
	"annpar/core/store"
	"annpar/core/vectors"
)

const (
	// A walk is repeated if its results lay so deep that they call for this much more effort.
	repeatRatio = 1.3
	// From this share of permitted nodes on, a plain walk wastes too little for ACORN to gain.
	maxAcornShare = 0.6
	// A filtered walk may be in vain, so it gets at most this share of the time of an exact scan.
	maxWastedShare = 0.4
)

// A route is one try at a query. What a filter forbids, and what has been removed,
// takes up places in the queue, so the results lie deeper in it than k. The effort
// follows that depth: first as expected, and then as found around the query.
type route struct {
	depth, ef int
	// An ACORN walk scores only what the filter permits, and looks through the other nodes at their links.
	acorn bool
}

// firstEffort is the calibrated ef that a walk for the nearest depth nodes starts with.
func firstEffort(b *engine.Base, depth int, recall float64) int {
	ef := b.Calibration.Effort(depth, b.Live, recall)
	// Keeping off a sample makes it harder than a new query, which leaves a margin, but not under inner product.
	if b.Metric != store.InnerProduct {
		ef = effort.First(ef, depth)
	}
	return min(ef, b.Count)
}

// insistsOnWalk reports whether the caller has asked for a walk, whatever it costs.
func (s *search) insistsOnWalk() bool { return s.query.Options.Ef > 0 && !s.query.Mask.Active }

// depthOf is how many nodes it takes, on average, to hold k that may be returned.
func (s *search) depthOf(k int) int { return k * s.query.Base.Linked() / s.query.Matching() }

// effortAt is the ef that finds the nearest depth nodes.
func (s *search) effortAt(depth int) int {
	q, b := s.query, s.query.Base
	if q.HasRadius() { // the radius may hold one vector alone, and the very nearest can be the hardest to find
		return max(firstEffort(b, depth, q.Options.Recall), firstEffort(b, 1, q.Options.Recall))
	}
	if q.Options.Ef == 0 {
		return firstEffort(b, depth, q.Options.Recall)
	}
	ef := min(q.Options.Ef, b.Count)
	if depth > q.K {
		scaled := float64(ef) * math.Sqrt(float64(depth)/float64(q.K))
		ef = max(int(scaled), depth+depth/4)
	}
	return min(max(ef, depth), b.Count)
}

func (s *search) plainRoute(depth int) route {
	depth = min(depth, s.query.Base.Count)
	return route{depth: depth, ef: s.effortAt(depth)}
}

func (s *search) costOf(r route) float64 {
	if r.acorn {
		return s.costs.acornWalk(r.ef)
	}
	return s.costs.walk(r.ef)
}

// affords reports whether walks that cost so much in all beat a scan.
func (s *search) affords(cost float64) bool {
	if s.query.Mask.Active && cost > maxWastedShare*s.costs.ExactScan() {
		return false
	}
	return cost < s.costs.Scan(s.query.K)
}

// firstRoute is the cheapest way to start, unless that is to scan.
func (s *search) firstRoute() (first route, walks bool) {
	q, b := s.query, s.query.Base
	isTooSmall := !b.IsCalibratable() && !s.insistsOnWalk()
	if q.Options.Exact || q.MaskIsList() || isTooSmall {
		return route{}, false
	}
	k, matching := q.ExpectedK(), q.Matching()
	first = s.plainRoute((k*b.Linked() + matching/2) / matching)
	if s.insistsOnWalk() {
		return first, true
	}
	share := float64(matching) / float64(b.Linked())
	suitsAcorn := q.Mask.Active && !q.HasRadius() && share >= walk.MinAcornShare && share < maxAcornShare
	if suitsAcorn {
		acorn := route{depth: k, ef: s.effortAt(k), acorn: true}
		if acorn.ef < matching && s.costOf(acorn) < s.costOf(first) {
			first = acorn
		}
	}
	return first, first.ef < b.Count && s.affords(s.costOf(first))
}

// nextRoute judges the answer of a walk, which had room for so many hits. If it will not do, it returns a route that goes further.
func (s *search) nextRoute(last route, answer *vectors.Answer, room int) (next route, again bool) {
	q := s.query
	isShort := q.IsShort(answer.Hits)
	isNearlyFull := max(answer.Depth, len(answer.Hits)) >= room*4/5
	switch {
	case answer.Sparse, isShort && last.acorn:
		return s.plainRoute(max(answer.Depth, s.depthOf(q.K))), true
	case isShort:
		byShareFound := last.ef * q.K * 4 / (4*len(answer.Hits) + 1)
		return s.plainRoute(max(2*last.ef, byShareFound)), true
	case q.HasRadius() && isNearlyFull && room < q.Base.Count: // more may lie just beyond
		return s.plainRoute(max(4*room, last.ef)), true
	case q.Options.Ef == 0 && answer.Depth <= last.ef: // its confidence has allowed for the depth
		return last, false
	case answer.Depth > last.depth:
		next = s.plainRoute(answer.Depth)
		return next, float64(next.ef) > repeatRatio*float64(last.ef) || answer.Depth > last.ef
	}
	return last, false
}
