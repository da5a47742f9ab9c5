package core

import (
	"errors"
	"hash/crc32"
	"math/bits"
	"slices"
	"sync"

	"annpar/core/effort"
	"annpar/core/graphindex/walk"
	"annpar/core/parallel"
	"annpar/core/store"
)

const (
	// A smaller index is always scanned.
	minCalibrated = 1024
	maxSamples    = 1024
	// In a small index, each sample stands for at least this many vectors.
	rowsPerSample = 8
)

func (w *writer) calibrationIsDue() bool { return w.Live >= minCalibrated && w.calibration.Due() }

// lacksProfile is true of an index that was saved with a calibration, but no profile.
func (s *state) lacksProfile() bool {
	lacksCentre := s.needsCentre() && !s.centrality.Measured()
	return s.Live >= minCalibrated && (!s.profile.Measured() || lacksCentre)
}

func (w *writer) sampleLimit() int { return min(maxSamples, w.Live/rowsPerSample) }

// Tune keeps up to maxSamples of some queries of dim values, in place of any
// earlier ones. From now on recall holds for queries like them, too.
func (ix *Index) Tune(queries []float32, dim int, options WriteOptions) error {
	return ix.write(largeWrite, options, func(w *writer) error {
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
	own    []uint32 // if it is a stored vector, its slot
}

// A survey is what some probes have shown.
type survey struct {
	sync.Mutex
	tally      effort.Tally
	firstRound effort.Tally // of an IVF index, without the probes that searches go on to
	probes     int
	walked     walkCounts
	trials     []*trial // other codes, on which each probe is walked too
}

func (s *survey) curve() effort.Curve { return s.tally.Curve().Starting(s.firstRound.Curve()) }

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
	w.calibration = effort.Calibration{Size: int64(w.Live), Version: w.Version, Stored: stored.curve(), Tuned: tuned.curve()}
	w.calibration.Checked()
	return nil
}

// sampleVectors takes the samples first to end from among some slots, of which two or more
// must qualify. It steps by the golden ratio, so that any number of samples lie evenly.
// It draws again for a copy of an earlier sample, since many identical rows would hide how hard the others are.
func (w *writer) sampleVectors(among func(slot uint32) bool, first, end int) (probes []probe) {
	const mostRedraws = 16
	taken := map[uint32]bool{}
	for i := first; i < end; i++ {
		draw := store.Mix(w.seed+w.Version) + uint64(i)*0x9E3779B97F4A7C15
		for redraws := 0; ; draw = store.Mix(draw + 1) {
			place, _ := bits.Mul64(draw, uint64(w.Count))
			slot := uint32(place)
			if !among(slot) || slot == w.Graph.Entry {
				continue
			}
			checksum := crc32.ChecksumIEEE(w.Bytes(slot))
			if taken[checksum] && redraws < mostRedraws {
				redraws++
				continue
			}
			taken[checksum] = true
			probes = append(probes, probe{w.Values(slot, new(store.Buffer))[:w.Dim], []uint32{slot}})
			break
		}
	}
	return probes
}

func (w *writer) survey(probes []probe, result *survey) error {
	return w.withTruth(probes, effort.Depth, func(s *scratch, r walk.Request, truth []store.Hit) error {
		return w.structure().judge(w, s, r, truth, result)
	})
}

// A judge is given the request for a probe, and its true neighbours.
type judge func(s *scratch, r walk.Request, truth []store.Hit) error

// withTruth finds the k true neighbours of some probes, and judges each. Several threads may call judge at once.
func (w *writer) withTruth(probes []probe, k int, judge judge) error {
	if w.findsTruthOnDevice() {
		if err := w.withTruthFromDevice(probes, k, judge); !errors.Is(err, ErrNoMemory) {
			return err
		}
	}
	return w.budget.For(len(probes), walk.ScanGroup, func(_, start, end int) error {
		return w.judgeGroup(probes[start:end], k, judge)
	})
}

// judgeGroup is withTruth for the probes of one scan.
func (w *writer) judgeGroup(probes []probe, k int, judge judge) error {
	s := takeScratch()
	defer s.giveBack(0)
	requests, width := make([]walk.Request, len(probes)), w.Width()
	if err := s.queries.Reserve(len(requests) * width); err != nil {
		return err
	}
	for i := range requests {
		query := s.queries.Items[i*width:][:width]
		if err := w.Metric.PrepareQuery(query, probes[i].vector); err != nil {
			return err
		}
		requests[i] = walk.Request{
			View: &w.View, Query: query, K: k + 1 + fewCopies, Bound: store.Unbounded, Progress: w.budget.Progress,
		}
	}
	return s.scan(requests, parallel.Budget{Threads: 1, Progress: w.budget.Progress}, func(i int, truth []store.Hit) error {
		if err := w.budget.Err(); err != nil {
			return err
		}
		requests[i].Barred, truth = w.withoutOwn(probes[i], truth)
		if err := judge(s, requests[i], truth[:k]); err != nil {
			return err
		}
		return w.budget.Err()
	})
}

// fewCopies of a stored vector are an accident, which a new query will not have. More are what its queries are like.
const fewCopies = 16

// withoutOwn takes a sample and its few copies out of its true neighbours, since
// their links would lead straight to the answer. It returns their slots, and the rest.
func (s *state) withoutOwn(sample probe, truth []store.Hit) (own []uint32, others []store.Hit) {
	if len(sample.own) == 0 {
		return nil, truth
	}
	own = []uint32{sample.own[0]}
	for _, hit := range truth {
		slot, _ := s.Find(hit.ID)
		isCopy := slot != s.Graph.Entry && s.alike(slot, own[0])
		if !isCopy {
			others = append(others, hit)
		} else if slot != own[0] {
			own = append(own, slot)
		}
	}
	// Among ties, as of one-hot rows, any neighbours will do, and only the sample itself is hard to find.
	if len(own) > 1+fewCopies || others[0].Score == others[effort.UsualK-1].Score {
		return nil, truth
	}
	return own, others
}

func scoresOf(hits []store.Hit) (scores []float32) {
	for _, hit := range hits {
		scores = append(scores, hit.Score)
	}
	return scores
}
