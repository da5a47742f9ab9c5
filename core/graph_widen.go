package core

import (
	"math"

	"annpar/core/effort"
	"annpar/core/graphindex/walk"
	"annpar/core/store"
)

const (
	// Each round widens a beam by this power of its shortfall, within these limits.
	wideningPower               = 0.8
	leastWidening, mostWidening = 1.3, 2.5
	// A walk's cost grows about as its confidence does, but one with next to none cannot show how far it has to go.
	maxShortfall = 8
	// Codes that are too coarse for a beam of this length mostly stay so.
	longBeam = 200
	// A walk that has cost this share of a scan gives way to one, if the rest of it would cost more.
	trialShare = 0.1
)

// A pursuit is one query's way to its demand, over all of its walks.
type pursuit struct {
	threads  int
	means    *meanBuffers
	demand   effort.Demand  // zero until its first walk has stopped
	judgedOn walk.Precision // finer codes may show that it needs more
	spent    float64        // on earlier walks
}

// standard is what a call's walks are held to. An ef that was set by hand is not second-guessed.
func (c *call) standard() effort.Standard {
	if c.Ef > 0 {
		return effort.Standard{}
	}
	return c.profile.Standard(&c.centrality, c.fewest(), c.wanted()*c.Linked()/c.Matching(&c.mask), c.Recall)
}

// walkUntilSure walks a route, and widens it until the walk meets the standard. It reports false if a scan is cheaper.
func (c *call) walkUntilSure(s *walk.Searcher, r *walk.Request, route *route, p *pursuit) (answer walk.Answer, walked bool, err error) {
	defer s.Dismiss()
	if sparse, err := s.Walk(r); sparse.Sparse || err != nil {
		return sparse, true, err
	}
	evidence := s.Evidence()
	if p.demand.Confidence == 0 || r.Precision != p.judgedOn {
		signs := s.Signs(&evidence)
		signs.Position = c.positionOf(s, r.Query, c.wanted(), p.means)
		p.demand = p.demand.Max(c.walkStandard.Demand(signs))
		p.judgedOn = r.Precision
	}
	checkedCodes := false
	for round := 0; c.Err() == nil; round++ {
		shortfall := min(p.demand.Shortfall(evidence.Confidence, evidence.Relevant), maxShortfall)
		if shortfall <= 1 {
			break
		}
		// Rescoring is cheap beside a long walk, and may show that there is no point in one.
		checksCodes := !checkedCodes && shortfall > leastWidening && evidence.Relevant > longBeam+2*r.K
		if checksCodes || evidence.Margin == 0 {
			answer = s.Conclude()
			needsFinerCodes := checksCodes && answer.Coarse
			isFinal := !answer.Coarse && c.isSettled(answer.Hits, r.K)
			if needsFinerCodes || isFinal {
				return answer, true, nil
			}
		}
		checkedCodes = checkedCodes || checksCodes
		growth := min(max(math.Pow(shortfall, wideningPower), leastWidening), mostWidening)
		cost := c.costSoFar(*route, &evidence)
		route.ef = max(widened(route.ef, round, &evidence, growth), r.K)
		if route.ef >= c.Count || !c.isWorthWidening(p.spent, cost, growth, shortfall) {
			return walk.Answer{}, false, nil
		}
		if err := s.Widen(route.ef, c.workersFor(cost*(growth-1), route.ef, p.threads)); err != nil {
			return walk.Answer{}, false, err
		}
		evidence = s.Evidence()
	}
	return s.Conclude(), true, nil
}

// widened is the next beam. The first ef was only typical of where a walk stops, and the later ones are fixed.
func widened(ef, round int, evidence *walk.Evidence, growth float64) int {
	reached := evidence.Expanded
	if round > 0 {
		reached = max(reached, ef)
	}
	return reached + max(int((growth-1)*float64(evidence.Relevant)), reached/4) + 2
}

// isSettled reports whether going on cannot improve some hits: they lie at no distance, or fill a search within a radius.
func (c *call) isSettled(hits []store.Hit, k int) bool {
	if len(hits) < k {
		return false
	}
	return c.matches != nil || c.isExact(hits[k-1])
}

func (c *call) costSoFar(r route, evidence *walk.Evidence) float64 {
	if r.narrow {
		return c.costs(&c.mask).narrowWalk(evidence.Expanded)
	}
	return c.costs(&c.mask).rowCost() * float64(max(evidence.Rows, evidence.Expanded))
}

// isWorthWidening weighs a walk that has cost so much, after others, against a scan.
func (c *call) isWorthWidening(earlier, cost, growth, shortfall float64) bool {
	if !c.affords(earlier + cost*growth) {
		return false
	}
	return c.affords(cost/trialShare) || c.affords(cost*(shortfall-1))
}
