package core

import (
	"annpar/core/arena"
	"annpar/core/store"
)

// Remove hides the vectors with the given ids, as one write, and returns how many there were.
func (ix *Index) Remove(ids []int64, options WriteOptions) (removed int, err error) {
	err = ix.write(options, func(w *writer) error {
		var few [64]uint32
		var many arena.Array[uint32]
		defer many.Release()
		slots := few[:0]
		if len(ids) > len(few) {
			if err := many.Scratch(len(ids)); err != nil {
				return err
			}
			slots = many.Items[:0]
		}
		for _, id := range ids {
			if slot, found := w.Find(id); found {
				slots = append(slots, slot)
			}
			if err := w.budget.Err(); err != nil {
				return err
			}
		}
		if len(slots) == 0 {
			return nil
		}
		return w.inPlace(func() error {
			for _, slot := range slots {
				if w.Records.Items[slot].Removed == store.Never { // an id may be given twice
					w.Retire(slot, w.Write+1)
					w.calibration.Changed++
					removed++
				}
			}
			return nil
		})
	})
	return removed, err
}

const (
	// sweepPiece slots are swept between two chances to cancel or fork,
	sweepPiece = 2048
	// and up to this many in a brief call.
	briefSweep = 2 * sweepPiece
)

// sweep unlinks as many removed slots as the removals have paid for.
func (w *writer) sweep() error {
	if w.SweepIsDue() {
		w.Condemn()
		w.publish()
	}
	// A reader that can still see a condemned vector must still be able to reach it.
	if !w.Sweeping() || w.Live == 0 || w.oldest() < w.Condemned || w.Owed > briefSweep && w.budget.Postpones() {
		return nil
	}
	for builder := w.builder(); w.Sweeping() && w.Owed > 0; {
		if err := w.budget.Err(); err != nil {
			return err
		}
		err := w.inPlace(func() error {
			slots := min(w.Owed, sweepPiece)
			w.Owed -= slots
			done, err := builder.Sweep(slots)
			if done && err == nil {
				w.EndSweep()
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
