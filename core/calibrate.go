package core

import (
	"cmp"
	"slices"
	"sync"

	"annpar/core/effort"
	"annpar/core/search"
	"annpar/core/store"
)

const (
	// A smaller index is always scanned.
	minCalibrated = 1024
	// Each sample costs a scan, so long rows get fewer: sampleBytes in all, within these limits.
	minSamples, maxSamples = 384, 1024
	sampleBytes            = 384 << 10
	// In a small index, each sample stands for at least this many vectors.
	rowsPerSample = 8
	stagesAtOnce  = 15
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
	scored, coarse int
}

// calibrate measures what effort the index needs, and publishes that.
func (w *writer) calibrate() error {
	var stored, tuned []probe
	samples := min(max(sampleBytes/w.Width(), minSamples), maxSamples, w.Live/rowsPerSample)
	for i := range samples {
		slot := uint32((i*w.Count + int(store.Mix(w.seed+uint64(i))%uint64(w.Count))) / samples)
		for !w.Visible(slot) || slot == w.Graph.Entry {
			slot = (slot + 1) % uint32(w.Count)
		}
		stored = append(stored, probe{w.Row(slot)[:w.Dim], []uint32{slot}})
	}
	for query := range slices.Chunk(w.tuning.Items, w.Dim) {
		tuned = append(tuned, probe{vector: query})
	}
	w.walks = walkProfile{}
	var ofStored, ofTuned survey
	if err := w.survey(stored, &ofStored); err != nil {
		return err
	}
	if err := w.survey(tuned, &ofTuned); err != nil {
		return err
	}
	w.calibration = effort.Calibration{Size: int64(w.Live), Stored: ofStored.tally.Curve(), Tuned: ofTuned.tally.Curve()}
	w.walks = walkProfile{Rows: int64(ofStored.scored / samples), OnFloats: 2*ofStored.coarse > samples}
	w.publish()
	return nil
}

func (w *writer) survey(probes []probe, result *survey) error {
	// Past the effort at which a scan is cheaper, nothing needs to be known.
	costs, stages := w.costs(&store.Mask{}), effort.Stages[:]
	for len(stages) > 1 && stages[len(stages)-2] >= profileEf && costs.walk(stages[len(stages)-2]) > 2*costs.scan(effort.Depth) {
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
			requests[i] = search.Request{View: &w.View, Query: query, K: effort.Depth + 1, Bound: store.Unbounded}
		}
		return s.scan(requests, alone, func(i int, truth []store.Hit) error {
			return cmp.Or(w.budget.Err(), w.probe(&s.searcher, requests[i], probes[start+i].barred, truth, stages, result))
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
	var scored int
	// A long queue slows every step, and most samples are done before they need one.
	for n, complete := 0, false; n < len(stages) && !complete; {
		n = min(n+stagesAtOnce, len(stages))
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
	}
	result.Lock()
	defer result.Unlock()
	result.tally.Add(&tally)
	result.scored += scored
	if r.Floats {
		result.coarse++
	}
	return nil
}
