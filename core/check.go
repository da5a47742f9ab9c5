package core

import (
	"errors"
	"fmt"

	"annpar/core/parallel"
)

var errUnsound = errors.New("the index is unsound")

// unsound marks what a check has found, as against what kept it from finishing.
func unsound(err error) error {
	if err == nil || errors.Is(err, ErrNoMemory) || errors.Is(err, ErrCancelled) || errors.Is(err, ErrDevice) || errors.Is(err, ErrPanic) {
		return err
	}
	return fmt.Errorf("%w: %v", errUnsound, err)
}

// Check verifies the structure of the whole index. Writers wait meanwhile.
func (ix *Index) Check() error {
	w, err := ix.beginWrite()
	if err != nil {
		return err
	}
	defer w.end()
	if err := w.checkStore(parallel.Budget{Threads: parallel.CPUs}); err != nil {
		return err
	}
	return unsound(errors.Join(w.CheckIDs(), w.structure().check(&w.state)))
}

// checkStore verifies what searches and writes of every kind take on trust.
func (s *state) checkStore(budget parallel.Budget) error {
	for _, check := range []func() error{s.CheckRecords, func() error { return s.CheckVectors(budget) }, s.checkScalars} {
		if err := check(); err != nil {
			return unsound(err)
		}
	}
	return nil
}

func (s *state) checkScalars() error {
	for _, record := range s.Records.Items[:s.Count] {
		if !s.hasIDs || record.ID > s.largestID {
			return fmt.Errorf("id %d is past the largest ever used", record.ID)
		}
	}
	calibration := &s.calibration
	if !calibration.Stored.Valid() || !calibration.Tuned.Valid() || !s.profile.Valid() || min(calibration.Size, calibration.Changed) < 0 {
		return errors.New("the calibration is impossible")
	}
	if len(s.tuning.Items) == 0 {
		return nil
	}
	return checkQueries(s.Metric, s.tuning.Items, s.Dim, 0)
}
