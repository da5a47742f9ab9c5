package walk

import (
	"math"

	"annpar/core/store"
	"annpar/core/vectors"
)

// A walk that has stopped is weighed, to decide whether it should widen. It has most likely found the true
// neighbours if it has gone well beyond its results, and if its last steps found few good candidates.

const (
	// Confidence grows with this power of the relevant rows over the share of them that was found late.
	breadthPower = 0.4
	// A walk that finds nothing new may only have used up a cluster, so a late share counts as at least this.
	leastLateShare = 0.01
	// A margin is kept within these limits: it is 0 among ties, and endless for results at no distance.
	leastMargin, mostMargin = 1e-4, 8
	// The best candidates of a walk are this fraction of those that it has expanded, and at least its results.
	bestDivisor = 4
)

// Evidence is what a walk that has stopped shows of its query. Its frontier is the score up to which it has expanded.
type Evidence struct {
	// Rows is how many it has scored, and Expanded how many of those lie up to the frontier.
	Rows, Expanded int
	// Relevant is how many of those do not lie before the first result, as those of a forbidden cluster may.
	Relevant int
	// Margin is how far the frontier lies beyond the judged result, as a share of that result's distance.
	Margin float64
	// Confidence is high for a walk that has gone well beyond its results, and no longer
	// finds good candidates. For one query, it grows about as the walk's cost does.
	Confidence float64

	late           int // how many of the relevant rows it found in the last quarter of the walk
	best, lateBest int // how many of them are its best, and how many of those it found in the last half
	// These are scores in the walk's own terms. The origin is that of a vector at no distance.
	nearest, judged, origin float64
}

func (e *Evidence) confidence() float64 {
	lateShare := max(shareOf(e.late, e.Relevant), leastLateShare)
	breadth := math.Pow(float64(max(e.Relevant, 1))/lateShare, breadthPower)
	margin := max(e.Margin, leastMargin)
	lateBestShare := shareOf(e.lateBest, e.best)
	return breadth * math.Sqrt(margin/math.Sqrt(lateBestShare))
}

// shareOf is never 0, since few counts cannot show that.
func shareOf(part, whole int) float64 { return (float64(part) + 0.5) / (float64(whole) + 0.5) }

// landmarks are the places in a walk's candidates that its evidence rests on.
type landmarks struct {
	nearest, judged vectors.Candidate // of the results
	last            vectors.Candidate // of those that were expanded
	// Relevant rows score above the first of these, and the best up to the second.
	before, best, frontier float32
}

// judgedRank is the result that stands for all k. The last is best, since the first few may be far nearer than
// the rest, but a walk that has expanded little more than k has no margin beyond that.
func judgedRank(k, expanded int) int { return min(max(expanded/3, (k+1)/2), k) }

// landmarksIn takes sorted candidates, of which some have been expanded, and k of which are wanted.
func (p *plan) landmarksIn(candidates []vectors.Candidate, expanded, k int) landmarks {
	depth := p.DepthOf(candidates, judgedRank(k, expanded))
	if p.Bound < store.Unbounded {
		k = p.DepthOf(candidates, k)
		depth = (k + 1) / 2
	}
	first := p.firstPermitted(candidates)
	bestCount := max((expanded-first)/bestDivisor, k, 1)
	best := min(first+bestCount, expanded)
	return landmarks{
		nearest:  candidates[first],
		judged:   candidates[max(depth-1, first)],
		last:     candidates[expanded-1],
		before:   math.Nextafter32(candidates[first].Score(), -store.Unbounded),
		best:     candidates[best-1].Score(),
		frontier: candidates[expanded-1].Score(),
	}
}

// firstPermitted is the index of the first candidate that may be returned, or else of the last.
func (p *plan) firstPermitted(candidates []vectors.Candidate) int {
	if !p.PostFilter {
		return 0
	}
	first := 0
	for first < len(candidates)-1 && !p.View.Permits(&p.Mask, candidates[first].Slot()) {
		first++
	}
	return first
}

// count takes in the sorted candidates that a walk has expanded and the scores on its trail, or one worker's part of those.
func (e *Evidence) count(expanded []vectors.Candidate, scores []float32, at *landmarks) {
	irrelevant := vectors.UpTo(expanded, at.before)
	e.Expanded = len(expanded)
	e.Relevant = len(expanded) - irrelevant
	e.best = vectors.UpTo(expanded, at.best) - irrelevant
	e.late = countBetween(scores[len(scores)*3/4:], at.before, at.frontier)
	e.lateBest = countBetween(scores[len(scores)/2:], at.before, at.best)
}

// addCounts adds those of other workers.
func (e *Evidence) addCounts(other *Evidence) {
	e.Rows += other.Rows
	e.Expanded += other.Expanded
	e.Relevant += other.Relevant
	e.best += other.best
	e.late += other.late
	e.lateBest += other.lateBest
}

// countBetween counts the scores above one and up to another.
func countBetween(scores []float32, above, upTo float32) (count int) {
	for _, score := range scores {
		count += asNumber(score <= upTo) & asNumber(score > above)
	}
	return count
}

// asNumber compiles to no branch, which would be mispredicted.
func asNumber(truth bool) int {
	if truth {
		return 1
	}
	return 0
}

// measureMargin sets the margin, and the scores that it rests on.
func (e *Evidence) measureMargin(p *plan, at *landmarks) {
	e.nearest = float64(at.nearest.Score())
	e.judged = float64(at.judged.Score())
	if p.View.Metric == store.InnerProduct {
		// A result of no length lies at its best score, which says nothing of the others.
		e.origin = p.Estimate(p.View.BestScore(p.Query, at.judged.Slot(), at.last.Slot()))
	}
	gap := float64(at.frontier) - e.judged
	if gap > 0 && at.frontier < store.Unbounded {
		e.Margin = gap / max(e.judged-e.origin, gap/mostMargin)
	}
	// The longest vectors of a cluster lie at its rim, where few links lead, so a margin that comes from length tells against a walk.
	if e.Margin > 1 && p.differInLengthAlone(at.judged, at.last) {
		e.Margin = 1 / (e.Margin * e.Margin)
	}
}

// differInLengthAlone reports whether, under inner product, a candidate beats another mostly by being longer.
func (p *plan) differInLengthAlone(better, worse vectors.Candidate) bool {
	if p.View.Metric != store.InnerProduct {
		return false
	}
	bestOf := func(c vectors.Candidate) float64 { return p.Estimate(p.View.BestScore(p.Query, c.Slot())) }
	return bestOf(worse)-bestOf(better) > float64(worse.Score()-better.Score())/2
}

// Evidence weighs the walk that has just stopped.
func (s *Searcher) Evidence() (e Evidence) {
	if s.helped {
		e = s.sharedEvidence()
	} else {
		e = s.evidenceAlone()
	}
	e.Confidence = e.confidence()
	return e
}

func (s *Searcher) evidenceAlone() (e Evidence) {
	e.Rows = s.Scored
	e.Expanded = s.queue.Cursor
	if e.Expanded == 0 {
		return e
	}
	at := s.plan.landmarksIn(s.Candidates(), e.Expanded, s.plan.K)
	e.count(s.Candidates()[:e.Expanded], s.scored(), &at)
	e.measureMargin(&s.plan, &at)
	return e
}
