package graphindex

import (
	"math"

	"annpar/core/graphindex/walk"
	"annpar/core/store"
	"annpar/core/vectors"
)

// A walk that has stopped is weighed. Its shortfall is about how many times its cost so far
// it needs to meet its demand. As long as that is above 1, it goes on with a wider beam.

const (
	// Each round widens a beam by this power of its shortfall, within these limits.
	wideningPower               = 0.8
	leastWidening, mostWidening = 1.3, 2.5
	// A walk's cost grows about as its confidence does, but one with next to none cannot show how far it has to go.
	maxShortfall = 8
	// Codes that are too coarse for a beam of this length mostly stay so.
	longBeam = 200
	// A walk that has cost this share of a scan gives way to one, if the rest of it would cost more.
	patientShare = 0.1
)

// walkUntilSure walks a row's route, and widens it until the walk meets the standard. It reports false if a scan is cheaper.
func (s *search) walkUntilSure(searcher *walk.Searcher, r *rowSearch) (answer vectors.Answer, walked bool, err error) {
	defer searcher.Dismiss()
	sparse, err := searcher.Walk(&r.request)
	if sparse.Sparse || err != nil {
		return sparse, true, err
	}
	evidence := searcher.Evidence()
	if r.demand.Confidence == 0 || r.request.Precision != r.judgedOn {
		s.setDemand(searcher, r, &evidence)
	}
	k, hasCheckedCodes := r.request.K, false
	for round := 0; s.query.Err() == nil; round++ {
		shortfall := min(r.demand.Shortfall(evidence.Confidence, evidence.Relevant), maxShortfall)
		if shortfall <= 1 {
			break
		}
		// Reranking is cheap beside a long walk, and may show that there is no point in one.
		checksCodes := !hasCheckedCodes && shortfall > leastWidening && evidence.Relevant > longBeam+2*k
		if checksCodes || evidence.Margin == 0 {
			answer = searcher.Conclude()
			needsFinerCodes := checksCodes && answer.Coarse
			isFinal := !answer.Coarse && s.isSettled(answer.Hits, k)
			if needsFinerCodes || isFinal {
				return answer, true, nil
			}
		}
		hasCheckedCodes = hasCheckedCodes || checksCodes

		growth := min(max(math.Pow(shortfall, wideningPower), leastWidening), mostWidening)
		cost := s.costSoFar(r.route, &evidence)
		r.route.ef = max(widened(r.route.ef, round, &evidence, growth), k)
		if r.route.ef >= s.query.Base.Count || !s.isWorthWidening(r.spent, cost, growth, shortfall) {
			return vectors.Answer{}, false, nil
		}
		workers := s.workersFor(cost*(growth-1), r.route.ef, r.threads)
		if err := searcher.Widen(r.route.ef, workers); err != nil {
			return vectors.Answer{}, false, err
		}
		evidence = searcher.Evidence()
	}
	return searcher.Conclude(), true, nil
}

// setDemand raises a row's demand to what the signs of its walk call for.
func (s *search) setDemand(searcher *walk.Searcher, r *rowSearch, evidence *walk.Evidence) {
	q := s.query
	signs := searcher.Signs(evidence)
	signs.Position = s.index.positionOf(q.Base, searcher, r.request.Query, q.ExpectedK(), r.memory)
	r.demand = r.demand.Max(s.standard.Demand(signs))
	r.judgedOn = r.request.Precision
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
func (s *search) isSettled(hits []store.Hit, k int) bool {
	if len(hits) < k {
		return false
	}
	return s.query.HasRadius() || s.query.IsCopy(hits[k-1])
}

func (s *search) costSoFar(r route, evidence *walk.Evidence) float64 {
	if r.acorn {
		return s.costs.acornWalk(evidence.Expanded)
	}
	return s.costs.row * float64(max(evidence.Rows, evidence.Expanded))
}

// isWorthWidening weighs a walk that has cost so much, after earlier ones, against a scan.
func (s *search) isWorthWidening(earlier, cost, growth, shortfall float64) bool {
	if !s.affords(earlier + cost*growth) {
		return false
	}
	return s.affords(cost/patientShare) || s.affords(cost*(shortfall-1))
}
