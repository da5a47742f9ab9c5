package core

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"

	"annpar/core/effort"
	"annpar/core/search"
	"annpar/core/store"
)

const (
	// A smaller index is always scanned.
	minCalibrated = 1024
	// Samples are taken in rounds, within these limits, until they have cost this share of a build.
	minSamples, maxSamples = 256, 1024
	roundSamples           = 4 * search.ScanGroup
	buildShare             = 0.07
	// In a small index, each sample stands for at least this many vectors.
	rowsPerSample = 8
	// A long queue slows every step of a probe, so it first tries with no more stages than this.
	firstStages = 16
)

// Tune keeps up to maxSamples of some queries of dim values, in place of any
// earlier ones. From now on recall holds for queries like them, too.
func (ix *Index) Tune(queries []float32, dim int, options WriteOptions) error {
	return ix.write(options, func(w *writer) error {
		if w.Dim == 0 {
			return Invalid("the index has no dimension yet; add vectors before tune")
		}
		if err := checkWidth("queries", dim, w.Dim); err != nil {
			return err
		}
		if err := checkQueries(w.Metric, queries, dim, 0); err != nil {
			return err
		}
		rows := len(queries) / dim
		kept := min(rows, maxSamples)
		w.tuning.Release()
		if err := w.tuning.Grow(kept * dim); err != nil {
			return err
		}
		for i := range kept {
			copy(w.tuning.Items[i*dim:][:dim], queries[i*rows/kept*dim:])
		}
		if w.Live >= minCalibrated {
			return w.calibrate()
		}
		w.calibration = effort.Calibration{}
		w.publish()
		return nil
	})
}

// A probe is a sample query. If it is a stored vector, walks keep off its slot, whose links would flatter the graph.
type probe struct {
	vector []float32
	barred []uint32
}

// A survey is what some probes have shown.
type survey struct {
	sync.Mutex
	tally          effort.Tally
	probes, coarse int
	scored         int // rows, by the time that walks had reached profileEf
	allScored      int
}

// calibrate measures what effort the index needs, and publishes that.
func (w *writer) calibrate() error {
	var stored, tuned survey
	w.walks = walkProfile{}
	for limit := min(maxSamples, w.Live/rowsPerSample); stored.probes < limit; {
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
	var queries []probe
	for query := range slices.Chunk(w.tuning.Items, w.Dim) {
		queries = append(queries, probe{vector: query})
	}
	if err := w.survey(queries, &tuned); err != nil {
		return err
	}
	w.calibration = effort.Calibration{Size: int64(w.Live), Write: w.Write, Stored: stored.tally.Curve(), Tuned: tuned.tally.Curve()}
	w.calibration.Checked()
	w.publish()
	return nil
}

// sampleVectors takes the samples first to end from among some slots, of which two or more
// must qualify. It steps by the golden ratio, so that any number of samples lie evenly.
func (w *writer) sampleVectors(among func(slot uint32) bool, first, end int) (probes []probe) {
	for i := first; i < end; i++ {
		draw := store.Mix(w.seed+w.Write) + uint64(i)*0x9E3779B97F4A7C15
		for {
			place, _ := bits.Mul64(draw, uint64(w.Count))
			if slot := uint32(place); among(slot) && slot != w.Graph.Entry {
				probes = append(probes, probe{w.Row(slot)[:w.Dim], []uint32{slot}})
				break
			}
			draw = store.Mix(draw + 1)
		}
	}
	return probes
}

func (w *writer) survey(probes []probe, result *survey) error {
	// Past the effort at which a scan is cheaper, nothing needs to be known.
	costs, stages := w.costs(&store.Mask{}), effort.Stages[:]
	for len(stages) > 1 && stages[len(stages)-2] >= profileEf && costs.walk(stages[len(stages)-2]) > costs.scan(effort.Depth) {
		stages = stages[:len(stages)-1]
	}
	alone := w.budget
	alone.Threads = 1
	return w.budget.For(len(probes), search.ScanGroup, func(_, start, end int) error {
		s := takeScratch()
		defer s.giveBack(0)
		requests, width := make([]search.Request, end-start), w.Width()
		if err := s.queries.Scratch(len(requests) * width); err != nil {
			return err
		}
		for i := range requests {
			query := s.queries.Items[i*width:][:width]
			if err := w.Metric.PrepareQuery(query, probes[start+i].vector); err != nil {
				return err
			}
			requests[i] = search.Request{View: &w.View, Query: query, K: effort.Depth + 1, Bound: store.Unbounded, Progress: w.budget.Progress}
		}
		return s.scan(requests, alone, func(i int, truth []store.Hit) error {
			if err := w.budget.Err(); err != nil {
				return err
			}
			return cmp.Or(w.probe(&s.searcher, requests[i], probes[start+i].barred, truth, stages, result), w.budget.Err())
		})
	})
}

// probe walks for one sample, whose true neighbours are known, until it has found them all.
func (w *writer) probe(searcher *search.Searcher, r search.Request, barred []uint32, truth []store.Hit, stages []int, result *survey) error {
	var scores []float32
	for _, hit := range truth {
		if len(barred) == 0 || hit.ID != w.Records.Items[barred[0]].ID {
			scores = append(scores, hit.Score)
		}
	}
	r.K, r.Depth, r.Bound = effort.Depth, effort.Depth, scores[effort.Depth-1]
	var tally effort.Tally
	var scored, allScored int
	for n, complete := 0, false; n < len(stages) && !complete; {
		n = min(n+firstStages, len(stages))
		r.Ef = stages[n-1]
		err := searcher.Probe(&r, stages[:n], barred, func(stage int, hits []store.Hit) bool {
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
