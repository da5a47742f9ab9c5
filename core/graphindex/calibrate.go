package graphindex

import (
	"slices"

	"annpar/core/effort"
	"annpar/core/engine"
	"annpar/core/graphindex/walk"
	"annpar/core/store"
	"annpar/core/vectors"
)

const (
	// Samples are taken in rounds, at least so many, until they have cost this share of a build.
	minSamples   = 256
	roundSamples = 4 * vectors.ScanGroup
	buildShare   = 0.07
)

func (g *Index) sampler(t *engine.Txn) *engine.Sampler {
	return &engine.Sampler{Txn: t, Entry: g.Graph.Entry}
}

// Calibrate measures the ef that each recall needs, and with AutoCodes chooses the sketch.
func (g *Index) Calibrate(t *engine.Txn) error {
	b := t.Base
	g.profileRows = 0
	b.CoarseCodes = false
	if err := g.measureFalloff(t); err != nil {
		return err
	}
	stored, err := g.surveyStored(t)
	if err != nil {
		return err
	}
	if g.coding.isSketch() && 2*stored.counts.overflowed[0] > stored.Samples {
		b.CoarseCodes = true
	}
	if err := g.sampler(t).Conclude(&stored.Survey, g.surveyor(b)); err != nil {
		return err
	}
	return g.measureProfile(t)
}

// surveyStored walks for stored vectors, round after round. The first rounds also decide the contest of the sketches.
func (g *Index) surveyStored(t *engine.Txn) (*walkSurvey, error) {
	b, sampler := t.Base, g.sampler(t)
	var contest sketchContest
	defer contest.release()
	if err := contest.begin(g, t); err != nil {
		return nil, err
	}
	stored, limit := new(walkSurvey), b.SampleLimit()
	for stored.Samples < limit {
		samples := sampler.Draw(b.Visible, stored.Samples, min(stored.Samples+roundSamples, limit))
		err := sampler.WithTruth(samples, effort.Depth, func(e *engine.Example) error {
			if err := contest.try(g, b, e); err != nil {
				return err
			}
			return g.surveyOn(b, &b.View, e, stored)
		})
		if err != nil {
			return nil, err
		}
		counts := stored.counts
		g.profileRows = int64(counts.scored / stored.Samples)
		b.CoarseCodes = 2*counts.coarse > stored.Samples
		isLastRound := stored.Samples >= min(contestSamples, limit)
		stored = contest.judge(g, b, stored, isLastRound)
		if g.hasSampledEnough(b, stored.Samples, counts.allScored) {
			break
		}
	}
	return stored, nil
}

// hasSampledEnough reports whether another round would cost too much, after some samples whose walks have scored some rows.
func (g *Index) hasSampledEnough(b *engine.Base, samples, scored int) bool {
	costs := g.unfilteredCosts(b)
	spent := float64(samples)*costs.GroupScan() + float64(scored)*costs.row
	withNextRound := spent * (1 + roundSamples/float64(samples))
	return samples >= minSamples && withNextRound > buildShare*float64(b.Live)*costs.walk(g.efConstruction)
}

// spotCheck tries the effort of a default search on a few samples.
func (g *Index) spotCheck(t *engine.Txn) error {
	b := t.Base
	usual := b.Calibration.Effort(effort.UsualK, b.Live, effort.DefaultRecall)
	return g.sampler(t).SpotCheck(usual, g.surveyor(b))
}

// measureFalloff takes the median over some samples. An inner product has no scale for it.
func (g *Index) measureFalloff(t *engine.Txn) error {
	b := t.Base
	g.falloff = 0
	if b.Metric == store.InnerProduct {
		return nil
	}
	scratch := walkPool.Take()
	defer walkPool.GiveBack(scratch, 0)
	var ratios []float32
	for _, sample := range g.sampler(t).DrawLive(roundSamples) {
		r, err := g.requestFor(t, sample, 1, profileEf, &scratch.Memory)
		if err != nil {
			return err
		}
		r.Precision = vectors.Values
		err = scratch.Memory.searcher.WalkInStages(&r, []int{profileEf}, func(stage *walk.Stage) bool {
			ratios = append(ratios, stage.Falloff())
			return false
		})
		if err != nil {
			return err
		}
	}
	slices.Sort(ratios)
	if median := ratios[len(ratios)/2]; isPlausibleFalloff(median) {
		g.falloff = median
	}
	return nil
}

// isPlausibleFalloff is false if the samples lie among copies.
func isPlausibleFalloff(ratio float32) bool { return ratio > 1 && ratio < 32 }

// requestFor is a walk for the k neighbours of a sample, which keeps off the sample's own slot.
func (g *Index) requestFor(t *engine.Txn, sample engine.Sample, k, ef int, memory *walkMemory) (r walk.Request, err error) {
	b := t.Base
	if err := t.Budget.Err(); err != nil {
		return r, err
	}
	query, err := memory.paddedQuery(b)
	if err != nil {
		return r, err
	}
	r.Request = vectors.Request{
		View:      &b.View,
		Query:     query,
		K:         k,
		Bound:     store.Unbounded,
		Precision: b.FirstPrecision(),
		Progress:  t.Budget.Progress,
	}
	r.Options = g.walkOptions()
	r.Depth = k
	r.Ef = ef
	r.Barred = sample.Own
	return r, b.Metric.PrepareQuery(query, sample.Vector)
}
