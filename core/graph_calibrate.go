package core

import (
	"annpar/core/effort"
	"annpar/core/search"
	"annpar/core/store"
)

const (
	// Samples are taken in rounds, at least so many, until they have cost this share of a build.
	minSamples   = 256
	roundSamples = 4 * search.ScanGroup
	buildShare   = 0.07
	// A long queue slows every step of a probe, so it first tries with no more stages than this.
	firstStages = 16
)

func (hnswGraph) calibrate(w *writer) error {
	var stored survey
	w.walks = walkProfile{}
	for limit := w.sampleLimit(); stored.probes < limit; {
		if err := w.survey(w.sampleVectors(w.Visible, stored.probes, min(stored.probes+roundSamples, limit)), &stored); err != nil {
			return err
		}
		w.walks = walkProfile{Rows: int64(stored.scored / stored.probes), OnFloats: 2*stored.coarse > stored.probes}
		costs := w.costs(&store.Mask{})
		spent := float64(stored.probes)*costs.groupScan() + float64(stored.allScored)*costs.rowCost()
		if next := spent * (1 + roundSamples/float64(stored.probes)); stored.probes >= minSamples && next > buildShare*float64(w.Live)*costs.walk(w.efConstruction) {
			break
		}
	}
	if err := w.conclude(&stored); err != nil {
		return err
	}
	w.publish()
	return nil
}

func (hnswGraph) usualEffort(s *state) int {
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

// judge walks until it has found them all. It keeps off the sample's own slots, whose links would flatter the graph.
func (hnswGraph) judge(w *writer, s *scratch, r search.Request, sample probe, truth []store.Hit, result *survey) error {
	searcher, stages, scores := &s.searcher, w.stages(), scoresOf(truth)
	r.K, r.Depth, r.Bound = effort.Depth, effort.Depth, scores[effort.Depth-1]
	var tally effort.Tally
	var scored, allScored int
	for n, complete := 0, false; n < len(stages) && !complete; {
		n = min(n+firstStages, len(stages))
		r.Ef = stages[n-1]
		err := searcher.Probe(&r, stages[:n], sample.own, func(stage int, hits []store.Hit) bool {
			if stages[stage] == profileEf {
				scored = searcher.Scored
			}
			complete = tally.Record(stage, hits, scores)
			return !complete || stages[stage] < profileEf
		})
		if err != nil {
			return err
		}
		allScored += searcher.Scored
	}
	result.Lock()
	defer result.Unlock()
	result.tally.Add(&tally)
	result.probes, result.scored, result.allScored = result.probes+1, result.scored+scored, result.allScored+allScored
	if r.Floats {
		result.coarse++
	}
	return nil
}
