package ivfindex

import (
	"math"

	"annpar/core/effort"
	"annpar/core/engine"
	"annpar/core/store"
)

const (
	// effortPerProbe lets effort.Stages, which start at 4, start at one probe.
	effortPerProbe = 4
	// mostSamples leaves time for the unlike queries: each sample costs a scan of the vectors.
	mostSamples = 640
)

// Calibrate measures the probes that each recall needs.
func (x *Index) Calibrate(t *engine.Txn) error {
	if err := x.measureProbes(t); err != nil {
		return err
	}
	t.Publish()
	return nil
}

func (x *Index) sampler(t *engine.Txn) *engine.Sampler {
	sampler := &engine.Sampler{Txn: t}
	if x.findsTruthOnGPU(t) {
		sampler.FindTruth = func(samples []engine.Sample, k int, judge engine.Judge) error {
			return x.findTruthOnGPU(sampler, samples, k, judge)
		}
	}
	return sampler
}

// measureProbes calibrates the draft.
func (x *Index) measureProbes(t *engine.Txn) error {
	b, sampler := t.Base, x.sampler(t)
	if !b.IsCalibratable() {
		b.Calibration = effort.Calibration{}
		return nil
	}
	isDiscrete := sampler.IsDiscrete()
	histories, err := sampler.TryUnlike(effort.Depth, isDiscrete, func(e *engine.Example) (effort.History, error) {
		return x.rehearse(b, e).history(), nil
	})
	if err != nil {
		return err
	}
	b.Profile = effort.Profile{Unlike: effort.ListDemands(histories), Discrete: isDiscrete}

	among := func(slot uint32) bool { return b.Visible(slot) && isHeldOut(b.Records.Items[slot].ID) }
	if b.CountSlots(among) < b.Live/16 { // the ids are such that few were held out
		among = b.Visible
	}
	var stored engine.Survey
	samples := sampler.Draw(among, 0, min(b.SampleLimit(), mostSamples))
	if err := sampler.Survey(samples, x.surveyor(b), &stored); err != nil {
		return err
	}
	return sampler.Conclude(&stored, x.surveyor(b))
}

// surveyor tallies what is found by the probes that a search starts with, and by those that it goes on to.
func (x *Index) surveyor(b *engine.Base) engine.Surveyor {
	return func(e *engine.Example, survey *engine.Survey) error {
		rehearsal, truth := x.rehearse(b, e), e.TrueScores()
		var first, final effort.Tally
		for stage, stageEffort := range effort.Stages {
			probes := stageEffort / effortPerProbe
			foundInTheEnd := func(k int) []store.Hit { return rehearsal.found(rehearsal.finalProbes(probes, k, &b.Profile)) }
			isComplete := first.Record(stage, rehearsal.found(probes), truth)
			final.RecordEach(stage, foundInTheEnd, truth)
			if isComplete {
				break
			}
		}
		survey.Add(&final, &first)
		return nil
	}
}

// spotCheck tries the probes of a default search on a few samples.
func (x *Index) spotCheck(t *engine.Txn) error {
	usual := effort.OutOfReach
	if probes := x.probesFor(t.Base, effort.UsualK, effort.DefaultRecall); probes < x.Lists.Model.ListCount {
		usual = probes * effortPerProbe
	}
	return x.sampler(t).SpotCheck(usual, x.surveyor(t.Base))
}

// probesFor is how many lists it takes to find k neighbours with a recall below 1.
func (x *Index) probesFor(b *engine.Base, k int, recall float64) int {
	calibration, all := &b.Calibration, x.Lists.Model.ListCount
	if calibration.Size == 0 || !b.IsCalibratable() {
		return all
	}
	depth := float64(k) * max(float64(calibration.Size)/float64(b.Live), 1) // removals have spread the neighbours out
	probes := calibration.Measured(int(min(depth, effort.Depth)), recall) / effortPerProbe
	if depth > effort.Depth { // the lists that the further neighbours fill, and those at their rim
		probes = 2*(depth-effort.Depth)*float64(all)/float64(b.Live) + probes*math.Sqrt(depth/effort.Depth)
	}
	return int(min(math.Ceil(probes), float64(all)))
}
