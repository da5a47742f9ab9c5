package core

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"

	"annpar/core/effort"
	"annpar/core/search"
	"annpar/core/store"
	"annpar/core/team"
)

const (
	// A smaller index is always scanned.
	minCalibrated = 1024
	maxSamples    = 1024
	// In a small index, each sample stands for at least this many vectors.
	rowsPerSample = 8
)

func (w *writer) calibrationIsDue() bool { return w.Live >= minCalibrated && w.calibration.Due() }

func (w *writer) sampleLimit() int { return min(maxSamples, w.Live/rowsPerSample) }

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
			return w.structure().calibrate(w)
		}
		w.calibration = effort.Calibration{}
		w.publish()
		return nil
	})
}

// A probe is a sample query.
type probe struct {
	vector []float32
	own    []uint32 // if it is a stored vector, its slot and then its twins'
}

// A survey is what some probes have shown.
type survey struct {
	sync.Mutex
	tally  effort.Tally
	probes int
	walked walkCounts
	trials []*trial // other codes, on which each probe is walked too
}

// conclude surveys the user's queries too, and makes the draft's calibration.
func (w *writer) conclude(stored *survey) error {
	var tuned survey
	var queries []probe
	for query := range slices.Chunk(w.tuning.Items, w.Dim) {
		queries = append(queries, probe{vector: query})
	}
	if err := w.survey(queries, &tuned); err != nil {
		return err
	}
	w.calibration = effort.Calibration{Size: int64(w.Live), Write: w.Write, Stored: stored.tally.Curve(), Tuned: tuned.tally.Curve()}
	w.calibration.Checked()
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
				probes = append(probes, probe{w.Values(slot, new(store.Buffer))[:w.Dim], []uint32{slot}})
				break
			}
			draw = store.Mix(draw + 1)
		}
	}
	return probes
}

func (w *writer) survey(probes []probe, result *survey) error {
	return w.budget.For(len(probes), search.ScanGroup, func(_, start, end int) error {
		crowded, err := w.surveyGroup(probes[start:end], fewTwins, result)
		if len(crowded) > 0 && err == nil {
			_, err = w.surveyGroup(crowded, mostTwins, result)
		}
		return err
	})
}

// surveyGroup finds the true neighbours of some probes in one scan, and judges
// those with up to so many twins. It returns the others, unless that is the most.
func (w *writer) surveyGroup(probes []probe, twins int, result *survey) (crowded []probe, err error) {
	s := takeScratch()
	defer s.giveBack(0)
	requests, width := make([]search.Request, len(probes)), w.Width()
	if err := s.queries.Scratch(len(requests) * width); err != nil {
		return nil, err
	}
	for i := range requests {
		query := s.queries.Items[i*width:][:width]
		if err := w.Metric.PrepareQuery(query, probes[i].vector); err != nil {
			return nil, err
		}
		requests[i] = search.Request{View: &w.View, Query: query, K: min(effort.Depth+1+twins, w.Live), Bound: store.Unbounded, Progress: w.budget.Progress}
	}
	err = s.scan(requests, team.Budget{Threads: 1, Progress: w.budget.Progress}, func(i int, truth []store.Hit) error {
		if err := w.budget.Err(); err != nil {
			return err
		}
		own, others, enough := w.twinsOf(probes[i], requests[i].Query, truth)
		if !enough && twins < mostTwins {
			crowded = append(crowded, probes[i])
			return nil
		} else if !enough { // so many alike are no accident, and queries will be like them too
			own, others = probes[i].own, truth[1:]
		}
		others = others[:effort.Depth]
		return cmp.Or(w.structure().judge(w, s, requests[i], probe{probes[i].vector, own}, others, result), w.budget.Err())
	})
	return crowded, err
}

func scoresOf(hits []store.Hit) (scores []float32) {
	for _, hit := range hits {
		scores = append(scores, hit.Score)
	}
	return scores
}
