package walk

import (
	"math"
	"slices"

	"annpar/core/store"
	"annpar/core/vectors"
)

// Calibration needs to know what a walk finds at each of many efforts. One walk whose
// beam widens in stages tells it that, for little more than the price of the widest.

// A Stage is what a walk with one beam comes to.
type Stage struct {
	Index  int // among the efforts
	plan   *plan
	walker *Walker
	beam   int
	hits   []store.Hit

	// These last from stage to stage.
	reranked     map[uint32]bool   // by slot
	sketchScores map[int64]float32 // by id, if the walk is on a sketch
}

// WalkInStages makes one walk whose beam widens through some efforts, up to the request's Ef.
// It reports each stage until report returns false.
func (s *Searcher) WalkInStages(r *Request, efs []int, report func(*Stage) bool) error {
	p := &s.plan
	p.make(r, &s.encodings)
	if _, err := s.begin(p); err != nil {
		return err
	}
	stage := Stage{plan: p, walker: &s.Walker, reranked: map[uint32]bool{}, sketchScores: map[int64]float32{}}
	var fresh []vectors.Candidate
	for i, ef := range efs {
		stage.Index = i
		stage.beam = p.beamFor(ef)
		s.beam = stage.beam
		s.stop = p.stopFor(stage.beam, 1)
		s.maxPaths = s.pathsFor(stage.beam)
		s.paths = min(s.paths, s.maxPaths)
		s.stepUntilStopped()

		fresh = stage.appendFresh(fresh[:0])
		s.Rerank(&p.Plan, fresh)
		stage.hits = s.Best.Settle()
		goesOn := report(&stage)
		if !goesOn {
			break
		}
	}
	return nil
}

// appendFresh appends the candidates that this stage has to rerank, and that no earlier one has.
func (s *Stage) appendFresh(fresh []vectors.Candidate) []vectors.Candidate {
	p, w := s.plan, s.walker
	limit := s.rerankLimit(p.Bound)
	if p.Precision != vectors.Sketch {
		pool := max(s.beam, vectors.PoolFor(p.K))
		withinLimit := vectors.UpTo(w.Candidates(), limit)
		for _, candidate := range w.firstCandidates(min(withinLimit, pool)) {
			if !s.reranked[candidate.Slot()] {
				s.reranked[candidate.Slot()] = true
				fresh = append(fresh, candidate)
			}
		}
		return fresh
	}
	for i, score := range w.scored() {
		slot := w.trail[i]
		if score <= limit && !s.reranked[slot] {
			s.reranked[slot] = true
			candidate := vectors.NewCandidate(slot, score)
			fresh = append(fresh, candidate)
			if p.View.Permits(&p.Mask, slot) {
				s.sketchScores[p.View.Records.Items[slot].ID] = candidate.Score()
			}
		}
	}
	return fresh
}

// Falloff is this query's part in Options.Falloff, for a walk with a fixed beam.
func (s *Stage) Falloff() float32 {
	return s.walker.queue.ScoreAt(s.beam) / s.walker.queue.ScoreAt(2*s.beam/headDivisor)
}

// Hits are those of a search whose results end at an exact score.
func (s *Stage) Hits(edge float32) []store.Hit {
	if s.plan.Precision != vectors.Sketch {
		return s.hits
	}
	limit := s.rerankLimit(edge)
	isMissed := func(hit store.Hit) bool { return s.sketchScores[hit.ID] > limit }
	return slices.DeleteFunc(slices.Clone(s.hits), isMissed)
}

// Reranked is how many candidates that search has to rerank.
func (s *Stage) Reranked(edge float32) (count int) {
	limit := s.rerankLimit(edge)
	for _, score := range s.walker.scored() {
		if score <= limit {
			count++
		}
	}
	return count
}

// rerankLimit is the estimate up to which that search reranks.
func (s *Stage) rerankLimit(edge float32) float32 {
	sigmas := float64(vectors.RerankSigmas)
	if s.plan.Precision == vectors.Sketch {
		sigmas = sketchSigmas(s.beam)
	}
	return min(s.plan.Gauge.Beyond(s.plan.Estimate(edge), sigmas), math.MaxFloat32)
}
