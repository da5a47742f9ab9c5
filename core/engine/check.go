package engine

import (
	"errors"
	"fmt"

	"annpar/core/arena"
	"annpar/core/fault"
	"annpar/core/parallel"
)

// ErrUnsound is the kind of error that a check finds.
var ErrUnsound = errors.New("the index is unsound")

// Unsound marks what a check has found, as against what kept it from finishing.
func Unsound(err error) error {
	if err == nil {
		return nil
	}
	for _, obstacle := range []error{arena.ErrNoMemory, parallel.ErrCancelled, fault.ErrDevice, fault.ErrPanic} {
		if errors.Is(err, obstacle) {
			return err
		}
	}
	return fmt.Errorf("%w: %v", ErrUnsound, err)
}

// Check verifies what searches and writes of every kind take on trust.
func (b *Base) Check(budget parallel.Budget) error {
	if err := b.CheckRecords(); err != nil {
		return Unsound(err)
	}
	if err := b.CheckVectors(budget); err != nil {
		return Unsound(err)
	}
	return Unsound(b.checkScalars())
}

func (b *Base) checkScalars() error {
	for _, record := range b.Records.Items[:b.Count] {
		if !b.HasIDs || record.ID > b.LargestID {
			return fmt.Errorf("id %d is past the largest ever used", record.ID)
		}
	}
	c := &b.Calibration
	if !c.Stored.Valid() || !c.Tuned.Valid() || !b.Profile.Valid() || c.Size < 0 || c.Changed < 0 {
		return errors.New("the calibration is impossible")
	}
	if len(b.Tuning.Items) == 0 {
		return nil
	}
	return CheckQueries(b.Metric, b.Tuning.Items, b.Dim, 0)
}
