package core

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"annpar/core/team"
)

var errUnsound = errors.New("the index is unsound")

// unsound marks what a check has found, as against what kept it from finishing.
func unsound(err error) error {
	if err == nil || errors.Is(err, ErrNoMemory) || errors.Is(err, ErrCancelled) {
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
	if err := w.checkSafe(team.Budget{Threads: team.CPUs}); err != nil {
		return err
	}
	return unsound(errors.Join(w.Graph.CheckNodes(w.Count), w.CheckIDs(), w.Graph.CheckRepeats(&w.Store), w.Codes.Check(&w.Store)))
}

// checkSafe verifies all that searches and writes take on trust.
func (s *state) checkSafe(budget team.Budget) error {
	for _, check := range []func() error{
		s.CheckRecords,
		func() error { return s.CheckVectors(budget) },
		func() error { return s.Graph.CheckLinks(&s.Store, budget) },
		s.checkScalars,
	} {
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
	codes, calibration := &s.Codes, &s.calibration
	if codes.Ready() != (codes.Width > 0) || codes.Ready() && (!(codes.Step > 0) || !finite(codes.Step) || !(codes.Reach >= 0) ||
		slices.ContainsFunc(codes.Origin.Items, func(x float32) bool { return !finite(x) })) {
		return errors.New("the grid of the codes is impossible")
	}
	if !calibration.Stored.Valid() || !calibration.Tuned.Valid() || min(calibration.Size, calibration.Changed, s.walks.Rows) < 0 {
		return errors.New("the calibration is impossible")
	}
	if len(s.tuning.Items) == 0 {
		return nil
	}
	return checkQueries(s.Metric, s.tuning.Items, s.Dim, 0)
}

func finite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }
