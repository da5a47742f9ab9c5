package core

import (
	"annpar/core/effort"
	"annpar/core/graphindex/walk"
	"annpar/core/store"
)

// typicalSamples are walked for each k.
const typicalSamples = 128

// measureProfile measures what tells usual queries from others, and what those need, and publishes that.
func (w *writer) measureProfile() (err error) {
	profile := effort.Profile{Discrete: w.isDiscrete()}
	samples := w.sampleVectors(w.Visible, 0, typicalSamples)
	for i, k := range effort.TypicalKs {
		profile.Typical[i], err = w.typicalWalk(samples, k)
		if err != nil {
			return err
		}
	}
	kinds, err := w.tryUnlike(effort.UsualK, profile.Discrete, w.walkHistory)
	if err != nil {
		return err
	}
	profile.Unlike = effort.WalkDemands(kinds)
	profile.Recognise(kinds[meanRecipes:])
	if w.needsCentre() {
		if err := w.measureCentre(effort.WalkDemands(kinds[:meanRecipes])); err != nil {
			return err
		}
	}
	w.profile = profile
	w.publish()
	return nil
}

// typicalWalk sums up the default walks for k neighbours of some stored vectors.
func (w *writer) typicalWalk(samples []probe, k int) (effort.Typical, error) {
	signs, err := walkSamples(w, samples, k, func(searcher *walk.Searcher, _ []float32, _ *meanBuffers) effort.Signs {
		evidence := searcher.Evidence()
		return searcher.Signs(&evidence)
	})
	return effort.TypicalOf(signs), err
}

// walkSamples makes the default walk for k neighbours of some stored vectors, and observes each once it has stopped.
// It makes none if a search would scan.
func walkSamples[T any](w *writer, samples []probe, k int, observe func(*walk.Searcher, []float32, *meanBuffers) T) ([]T, error) {
	ef := w.firstEffort(k, effort.DefaultRecall)
	if costs := w.costs(&store.Mask{}); ef >= w.Count || costs.walk(ef) > costs.scan(k) {
		return nil, nil
	}
	observed := make([]T, len(samples))
	err := w.budget.For(len(samples), 8, func(_, start, end int) error {
		s, query := takeScratch(), make([]float32, w.Width())
		defer s.giveBack(ef)
		for i := start; i < end; i++ {
			if err := w.Metric.PrepareQuery(query, samples[i].vector); err != nil {
				return err
			}
			r := walk.Request{
				View: &w.View, Query: query, K: k, Depth: k, Ef: ef, Bound: store.Unbounded,
				Precision: w.precisionOn(&w.View), Barred: samples[i].own, Progress: w.budget.Progress,
			}
			if _, err := s.searcher.Walk(&r); err != nil {
				return err
			}
			observed[i] = observe(&s.searcher, query, &s.means)
		}
		return w.budget.Err()
	})
	return observed, err
}

// walkHistory widens a walk until it has found all true neighbours, or a search would have given way to a scan.
func (s *state) walkHistory(scratch *scratch, r walk.Request, truth []store.Hit) (history effort.History, err error) {
	searcher, costs := &scratch.searcher, s.costs(&store.Mask{})
	r.K, r.Depth = effort.UsualK, effort.UsualK
	r.Precision = max(r.Precision, s.precisionOn(&s.View))
	r.Ef = min(s.firstEffort(r.K, effort.DefaultRecall), s.Count/8)
	_, err = searcher.Walk(&r)
	for err == nil && r.Err() == nil {
		evidence := searcher.Evidence()
		signs := searcher.Signs(&evidence)
		answer := searcher.Conclude()
		if answer.Coarse && evidence.Relevant > longBeam {
			r.Precision = s.Coarsest(r.Precision) + 1
			return s.walkHistory(scratch, r, truth)
		}
		round := effort.Round{Signs: signs, Misses: missesOf(answer.Hits, truth)}
		beam := widened(searcher.Beam(), len(history), &evidence, leastWidening)
		done := round.Misses == effort.Misses{} || beam >= s.Count || float64(evidence.Rows)*costs.rowCost() > costs.scan(r.K)
		if answer.Coarse { // a search that stopped here would start again on finer codes
			round.Misses = effort.Misses{}
		}
		history = append(history, round)
		if done {
			break
		}
		err = searcher.Widen(beam, 1)
	}
	return history, err
}
