package graphindex

import (
	"annpar/core/effort"
	"annpar/core/engine"
)

// typicalSamples are walked for each k.
const typicalSamples = 128

// lacksProfile is true of an index that was saved with a calibration, but without all that measureProfile gives.
func (g *Index) lacksProfile(b *engine.Base) bool {
	lacksCentre := b.IsCalibratable() && needsCentre(b) && !g.centrality.Measured()
	return b.LacksProfile() || lacksCentre
}

// measureProfile measures what tells usual queries from unlike ones, and what those need, and publishes that.
func (g *Index) measureProfile(t *engine.Txn) error {
	b, sampler := t.Base, g.sampler(t)
	profile := effort.Profile{Discrete: sampler.IsDiscrete()}
	samples := sampler.DrawLive(typicalSamples)
	for i, k := range effort.TypicalKs {
		signs, err := observeWalks(g, t, samples, k, signsOf)
		if err != nil {
			return err
		}
		profile.Typical[i] = effort.TypicalOf(signs)
	}

	histories, err := sampler.TryUnlike(effort.UsualK, profile.Discrete, func(e *engine.Example) (effort.History, error) {
		return g.historyOf(b, e)
	})
	if err != nil {
		return err
	}
	means, others := histories[:engine.MeanRecipes], histories[engine.MeanRecipes:]
	profile.Unlike = effort.WalkDemands(histories)
	profile.Recognise(others)
	if needsCentre(b) {
		if err := g.measureCentre(t, effort.WalkDemands(means)); err != nil {
			return err
		}
	}
	b.Profile = profile
	t.Publish()
	return nil
}

func signsOf(memory *walkMemory, _ []float32) effort.Signs {
	evidence := memory.searcher.Evidence()
	return memory.searcher.Signs(&evidence)
}

// observeWalks makes the default walk for k neighbours of some stored vectors, and observes each, with its prepared query,
// once it has stopped. It makes none if a search would scan.
func observeWalks[T any](g *Index, t *engine.Txn, samples []engine.Sample, k int, observe func(*walkMemory, []float32) T) ([]T, error) {
	const samplesAtOnce = 8
	b := t.Base
	ef, costs := firstEffort(b, k, effort.DefaultRecall), g.unfilteredCosts(b)
	if ef >= b.Count || costs.walk(ef) > costs.Scan(k) {
		return nil, nil
	}
	observed := make([]T, len(samples))
	err := t.Budget.For(len(samples), samplesAtOnce, func(_, start, end int) error {
		scratch := walkPool.Take()
		defer walkPool.GiveBack(scratch, ef)
		memory := &scratch.Memory
		for i := start; i < end; i++ {
			r, err := g.requestFor(t, samples[i], k, ef, memory)
			if err != nil {
				return err
			}
			if _, err := memory.searcher.Walk(&r); err != nil {
				return err
			}
			observed[i] = observe(memory, r.Query)
		}
		return t.Budget.Err()
	})
	return observed, err
}

// historyOf widens a walk until it has found all true neighbours, or a search would have given way to a scan.
func (g *Index) historyOf(b *engine.Base, e *engine.Example) (history effort.History, err error) {
	scratch := walkPool.Take()
	defer walkPool.GiveBack(scratch, 0)
	searcher, costs := &scratch.Memory.searcher, g.unfilteredCosts(b)
	r := g.requestForExample(e, effort.UsualK)
	r.Precision = max(r.Precision, b.FirstPrecision())
	r.Ef = min(firstEffort(b, r.K, effort.DefaultRecall), b.Count/8)

	_, err = searcher.Walk(&r)
	for err == nil && r.Err() == nil {
		evidence := searcher.Evidence()
		round := effort.Round{Signs: searcher.Signs(&evidence)}
		answer := searcher.Conclude()
		if answer.Coarse && evidence.Relevant > longBeam { // a search would start again on finer codes
			r.Precision = b.Coarsest(r.Precision) + 1
			history = nil
			_, err = searcher.Walk(&r)
			continue
		}
		misses := e.Misses(answer.Hits)
		if !answer.Coarse { // or a search that stopped here would start again, too
			round.Misses = misses
		}
		beam := widened(searcher.Beam(), len(history), &evidence, leastWidening)
		history = append(history, round)

		wouldScan := beam >= b.Count || float64(evidence.Rows)*costs.row > costs.Scan(r.K)
		if misses == (effort.Misses{}) || wouldScan {
			break
		}
		err = searcher.Widen(beam, 1)
	}
	return history, err
}
