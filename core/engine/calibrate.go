package engine

import (
	"slices"
	"sync"

	"annpar/core/effort"
)

// A smaller index is always scanned.
const minCalibrated = 1024

// IsCalibratable reports whether the index is large enough to be searched by anything but a scan.
func (b *Base) IsCalibratable() bool { return b.Live >= minCalibrated }

// CalibrationIsDue reports whether the index has changed enough to be measured again.
func (b *Base) CalibrationIsDue() bool { return b.IsCalibratable() && b.Calibration.Due() }

// LacksProfile is true of an index from an older file, which does not say how to tell hard queries from usual ones.
func (b *Base) LacksProfile() bool { return b.IsCalibratable() && !b.Profile.Measured() }

// A Survey is what searches for some samples have missed at each effort.
type Survey struct {
	Samples int
	Tally   effort.Tally
	// firstRound has the misses before a search widens, if the kind can tell those.
	firstRound effort.Tally
	lock       sync.Mutex // guards the rest while samples are added
}

// Add takes in the tallies of one sample. Several threads may call it at once.
func (s *Survey) Add(final, firstRound *effort.Tally) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.Samples++
	s.Tally.Add(final)
	s.firstRound.Add(firstRound)
}

// curve gives the effort that a search has to start with, for each recall.
func (s *Survey) curve() effort.Curve { return s.Tally.Curve().Starting(s.firstRound.Curve()) }

// A Surveyor searches for an example at each effort, and adds what was missed to a survey.
type Surveyor func(*Example, *Survey) error

// Survey adds some samples to a survey.
func (s *Sampler) Survey(samples []Sample, surveyor Surveyor, survey *Survey) error {
	return s.WithTruth(samples, effort.Depth, func(e *Example) error { return surveyor(e, survey) })
}

// Conclude surveys the queries that Tune has kept. It then makes the draft's calibration from that survey, and from one of stored vectors.
func (s *Sampler) Conclude(stored *Survey, surveyor Surveyor) error {
	b := s.Txn.Base
	var queries []Sample
	for query := range slices.Chunk(b.Tuning.Items, b.Dim) {
		queries = append(queries, Sample{Vector: query})
	}
	var tuned Survey
	if err := s.Survey(queries, surveyor, &tuned); err != nil {
		return err
	}
	b.Calibration = effort.Calibration{Size: int64(b.Live), Version: b.Version, Stored: stored.curve(), Tuned: tuned.curve()}
	b.Calibration.MarkChecked()
	return nil
}

// Tune keeps up to MaxSamples of some queries of dim values, in place of any earlier ones, and calibrates with them.
func (t *Txn) Tune(queries []float32, dim int) error {
	b := t.Base
	if b.Dim == 0 {
		return Invalid("the index has no dimension yet; add vectors before tune")
	}
	if err := b.CheckDim("queries", dim); err != nil {
		return err
	}
	if err := CheckQueries(b.Metric, queries, dim, 0); err != nil {
		return err
	}
	rows := len(queries) / dim
	kept := min(rows, MaxSamples)
	b.Tuning.Release()
	if err := b.Tuning.Grow(kept * dim); err != nil {
		return err
	}
	for i := range kept {
		row := i * rows / kept
		copy(b.Tuning.Items[i*dim:][:dim], queries[row*dim:])
	}
	if b.IsCalibratable() {
		return t.Kind.Calibrate(t)
	}
	b.Calibration = effort.Calibration{}
	t.Publish()
	return nil
}
