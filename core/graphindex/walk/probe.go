package walk

import (
	"math"
	"slices"

	"annpar/core/store"
	"annpar/core/vectors"
)

// A Stage is what a walk with one beam comes to.
type Stage struct {
	Index    int
	plan     *plan
	walker   *Walker
	beam     int
	hits     []store.Hit
	sketched map[int64]float32 // the score of each hit on a sketch
}

// Falloff is this query's part in View.Falloff, for a walk with a fixed beam.
func (s *Stage) Falloff() float32 {
	return s.walker.queue.ScoreAt(s.beam) / s.walker.queue.ScoreAt(2*s.beam/anchorDivisor)
}

// Hits are those of a search whose results end at an exact score.
func (s *Stage) Hits(edge float32) []store.Hit {
	if s.plan.Precision != vectors.Sketch {
		return s.hits
	}
	limit := s.limit(edge)
	return slices.DeleteFunc(slices.Clone(s.hits), func(hit store.Hit) bool { return s.sketched[hit.ID] > limit })
}

// InDoubt is how many candidates that search has to look at again.
func (s *Stage) InDoubt(edge float32) (count int) {
	limit := s.limit(edge)
	for _, score := range s.walker.trailScores.Items[:len(s.walker.trail)] {
		if score <= limit {
			count++
		}
	}
	return count
}

func (s *Stage) limit(edge float32) float32 {
	sigmas := float64(vectors.RerankSigmas)
	if s.plan.Precision == vectors.Sketch {
		sigmas = doubtSigmas(s.beam)
	}
	return min(s.plan.Gauge.Beyond(s.plan.Estimate(edge), sigmas), math.MaxFloat32)
}

// Probe is one walk whose beam widens in stages, up to the request's Ef.
// It reports each stage until report returns false.
func (s *Searcher) Probe(r *Request, efs []int, report func(*Stage) bool) error {
	p := &s.plan
	p.make(r, &s.encodings)
	if _, err := s.begin(p); err != nil {
		return err
	}
	stage, rescored := Stage{plan: p, walker: &s.Walker, sketched: map[int64]float32{}}, map[uint32]bool{}
	var fresh []vectors.Candidate
	take := func(candidate vectors.Candidate) {
		if slot := candidate.Slot(); !rescored[slot] {
			if rescored[slot], fresh = true, append(fresh, candidate); p.Precision == vectors.Sketch && p.View.Permits(&p.Mask, slot) {
				stage.sketched[p.View.Records.Items[slot].ID] = candidate.Score()
			}
		}
	}
	for i, ef := range efs {
		stage.Index, stage.beam = i, p.beamFor(ef)
		s.beam, s.maxPaths, s.stop = stage.beam, s.pathsFor(stage.beam), p.stopFor(stage.beam, 1)
		for s.paths = min(s.paths, s.maxPaths); s.step(); {
		}
		fresh = fresh[:0]
		if limit := stage.limit(p.Bound); p.Precision == vectors.Sketch {
			for i, slot := range s.trail {
				if score := s.trailScores.Items[i]; score <= limit {
					take(vectors.NewCandidate(slot, score))
				}
			}
		} else {
			for _, candidate := range s.Candidates()[:min(vectors.UpTo(s.Candidates(), limit), max(stage.beam, vectors.PoolFor(p.K)))] {
				take(candidate)
			}
		}
		s.Rerank(&p.Plan, fresh)
		if stage.hits = s.Best.Settle(); !report(&stage) {
			break
		}
	}
	return nil
}
