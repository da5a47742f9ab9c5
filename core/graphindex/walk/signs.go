package walk

import (
	"math"
	"slices"

	"annpar/core/effort"
)

// Some queries need more confidence than others, such as those that lie far from all the data.
// A walk shows signs of that, which package effort turns into a demand.

// The median of so many rows stands for a query's distance from the data as a whole.
const backgroundRows = 15

// Signs are for the evidence of the walk that has just stopped.
func (s *Searcher) Signs(e *Evidence) effort.Signs {
	p := &s.plan
	origin := e.origin
	// Under inner product the long vectors win most queries, so results that are short count as remote.
	// The seeds are in order of length. The very first may be outliers, and the last need not be long.
	// Where the long vectors all point one way, most seeds are short, and the sample has longer ones.
	sample := s.backgroundSample()
	if seeds := p.Graph.Seeds(); len(seeds) > 0 {
		long := append(sample, seeds[len(seeds)/4])
		origin = min(origin, p.Estimate(p.View.BestScore(p.Query, long...)))
	}
	background := s.medianScore(sample) - origin
	remoteness := func(score float64) float64 {
		distance := score - origin
		if distance > 0 && distance < math.MaxFloat32 {
			return distance / max(background, distance)
		}
		return 0
	}
	return effort.Signs{
		Confidence: e.Confidence,
		Breadth:    e.Relevant,
		Fanout:     float64(e.Rows+1) / float64(e.Expanded+1),
		Nearest:    remoteness(e.nearest),
		Judged:     remoteness(e.judged),
	}
}

// backgroundSample stands for random vectors. It is always the same rows, which stay in the cache.
func (s *Searcher) backgroundSample() []uint32 {
	slots := s.Slots[:backgroundRows]
	for i := range slots {
		slots[i] = evenlySpaced(i, len(slots), s.plan.View.Count)
	}
	return slots
}

func (s *Searcher) medianScore(slots []uint32) float64 {
	scores := s.Scores[:]
	s.plan.Scorer.Score(slots, scores)
	slices.Sort(scores[:len(slots)])
	return float64(scores[len(slots)/2])
}
