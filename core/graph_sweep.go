package core

const (
	// sweepPiece slots are swept between two chances to cancel or fork,
	sweepPiece = 2048
	// and up to this many in a brief call.
	briefSweep = 2 * sweepPiece
	// A small write sweeps at most so many for each of its rows.
	sweepSlice = 512
)

// sweep unlinks as many removed slots as the removals have paid for.
func (w *writer) sweep() error {
	if w.SweepIsDue() {
		w.Condemn()
		w.publish()
	}
	// A reader that can still see a condemned vector must still be able to reach it.
	if !w.Sweeping() || w.Live == 0 || w.oldest() < w.Condemned {
		return nil
	}
	left := min(w.Owed, w.sliceLimit()*sweepSlice)
	if left > briefSweep && w.budget.Postpones() {
		return nil
	}
	for builder := w.builder(); w.Sweeping() && left > 0; {
		if err := w.budget.Err(); err != nil {
			return err
		}
		err := w.inPlace(func() error {
			slots := min(left, sweepPiece)
			left -= slots
			w.Owed -= slots
			done, err := builder.Sweep(slots)
			if done && err == nil {
				w.EndSweep()
				w.calibration.NextCheck = 0 // walks have lost the nodes that they passed through
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
