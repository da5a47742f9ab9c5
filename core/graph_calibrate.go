package core

import (
	"cmp"
	"slices"

	"annpar/core/effort"
	"annpar/core/graphindex/walk"
	"annpar/core/store"
)

const (
	// Samples are taken in rounds, at least so many, until they have cost this share of a build.
	minSamples   = 256
	roundSamples = 4 * walk.ScanGroup
	buildShare   = 0.07
	// A long queue slows every step of a probe, so it first tries with no more stages than this.
	firstStages = 16
)

// walkCounts are sums over the walks of some probes.
type walkCounts struct {
	coarse    int // for which bytes were too coarse
	scored    int // rows, by the time that walks had reached profileEf
	allScored int
	// For each of judgedKs: the candidates that have to be looked at again, and the walks that have too many of those.
	doubtful, overflowed [len(judgedKs)]int
}

var judgedKs = [...]int{effort.UsualK, effort.Depth}

func (proximityGraph) calibrate(w *writer) error {
	stored := new(survey)
	w.walks = walkProfile{}
	if err := w.measureFalloff(); err != nil {
		return err
	}
	trials, err := w.beginTrials()
	defer endTrials(trials)
	if stored.trials = trials; err != nil {
		return err
	}
	for limit := w.sampleLimit(); stored.probes < limit; {
		if err := w.survey(w.sampleVectors(w.Visible, stored.probes, min(stored.probes+roundSamples, limit)), stored); err != nil {
			return err
		}
		walked := stored.walked
		w.walks = walkProfile{Rows: int64(walked.scored / stored.probes), OnFloats: 2*walked.coarse > stored.probes}
		stored = w.judgeTrials(stored, stored.probes >= min(trialSamples, limit))
		costs := w.costs(&store.Mask{})
		spent := float64(stored.probes)*costs.groupScan() + float64(walked.allScored)*costs.rowCost()
		if next := spent * (1 + roundSamples/float64(stored.probes)); stored.probes >= minSamples && next > buildShare*float64(w.Live)*costs.walk(w.efConstruction) {
			break
		}
	}
	if w.mustSketch() && 2*stored.walked.overflowed[0] > stored.probes {
		w.walks.OnFloats = true
	}
	if err := w.conclude(stored); err != nil {
		return err
	}
	return w.measureProfile()
}

// measureFalloff takes the median over some samples. An inner product has no scale for it.
func (w *writer) measureFalloff() error {
	if w.Falloff = 0; w.Metric == store.InnerProduct {
		return nil
	}
	s, query := takeScratch(), make([]float32, w.Width())
	defer s.giveBack(0)
	var ratios []float32
	for _, sample := range w.sampleVectors(w.Visible, 0, roundSamples) {
		r := walk.Request{View: &w.View, Query: query, K: 1, Depth: 1, Ef: profileEf, Bound: store.Unbounded, Precision: walk.Values, Barred: sample.own}
		if err := cmp.Or(w.budget.Err(), w.Metric.PrepareQuery(query, sample.vector)); err != nil {
			return err
		}
		err := s.searcher.Probe(&r, []int{profileEf}, func(stage *walk.Stage) bool {
			ratios = append(ratios, stage.Falloff())
			return false
		})
		if err != nil {
			return err
		}
	}
	slices.Sort(ratios)
	if median := ratios[len(ratios)/2]; plausibleFalloff(median) {
		w.Falloff = median
	}
	return nil
}

// Outside this range, the samples lie among copies.
func plausibleFalloff(ratio float32) bool { return ratio > 1 && ratio < 32 }

func (proximityGraph) usualEffort(s *state) int {
	return s.calibration.Effort(effort.UsualK, s.Live, effort.DefaultRecall)
}

// stages end at the effort past which a scan is cheaper.
func (s *state) stages() []int {
	costs, stages := s.costs(&store.Mask{}), effort.Stages[:]
	for len(stages) > 1 && stages[len(stages)-2] >= profileEf && costs.walk(stages[len(stages)-2]) > costs.scan(effort.Depth) {
		stages = stages[:len(stages)-1]
	}
	return stages
}

// judge walks until it has found them all. It keeps off the sample's own slot, whose links would flatter the graph.
func (proximityGraph) judge(w *writer, s *scratch, r walk.Request, truth []store.Hit, result *survey) error {
	for _, t := range result.trials {
		onTrial := r
		onTrial.View = &t.view
		if err := w.probe(&s.searcher, onTrial, scoresOf(truth), &t.survey); err != nil {
			return err
		}
	}
	return w.probe(&s.searcher, r, scoresOf(truth), result)
}

func (w *writer) probe(searcher *walk.Searcher, r walk.Request, truth []float32, result *survey) error {
	r.K, r.Depth, r.Bound = effort.Depth, effort.Depth, truth[effort.Depth-1]
	stages := w.stages()
	var tally effort.Tally
	var scored, allScored int
	var doubtful [len(judgedKs)]int
	for n, complete := 0, false; n < len(stages) && !complete; {
		n = min(n+firstStages, len(stages))
		r.Ef = stages[n-1]
		err := searcher.Probe(&r, stages[:n], func(stage *walk.Stage) bool {
			if stages[stage.Index] == profileEf {
				scored = searcher.Scored
			}
			for i, k := range judgedKs {
				if stages[stage.Index] <= 2*max(k, profileEf/4) {
					doubtful[i] = stage.InDoubt(truth[k-1])
				}
			}
			complete = tally.RecordEach(stage.Index, func(k int) []store.Hit { return stage.Hits(truth[k-1]) }, truth)
			return !complete || stages[stage.Index] < profileEf
		})
		if err != nil {
			return err
		}
		allScored += searcher.Scored
	}
	result.Lock()
	defer result.Unlock()
	result.tally.Add(&tally)
	result.probes++
	walked := &result.walked
	walked.scored, walked.allScored = walked.scored+scored, walked.allScored+allScored
	if r.Precision == walk.Values {
		walked.coarse++
	}
	for i, k := range judgedKs {
		if walked.doubtful[i] += doubtful[i]; doubtful[i] > walk.MostInDoubt(2*k) {
			walked.overflowed[i]++
		}
	}
	return nil
}
