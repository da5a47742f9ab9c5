package core

import "errors"

// KeepUp does the upkeep that a brief or cancelled call has left.
func (ix *Index) KeepUp(options WriteOptions) error {
	return ix.write(options, func(*writer) error { return nil })
}

type chore struct {
	due func(*writer) bool
	do  func(*writer) error
}

const choreCount = 5

var chores = [choreCount]chore{
	{func(w *writer) bool { return w.wasteful(0) && w.mayTakeLong() }, func(w *writer) error { return w.compact(w.Count) }},
	{func(w *writer) bool { return w.SweepIsDue() || w.Sweeping() }, (*writer).sweep},
	{func(w *writer) bool {
		return w.useCodes && w.Live > 0 && w.Codes.Outgrows(w.Metric, 0) && w.mayTakeLong()
	}, (*writer).refit},
	{func(w *writer) bool { return w.Live >= minCalibrated && w.calibration.Due() && w.mayTakeLong() }, (*writer).mendAndCalibrate},
	{func(w *writer) bool { return w.Live >= minCalibrated && w.calibration.CheckDue() && w.mayTakeLong() }, (*writer).recheck},
}

func (w *writer) mayTakeLong() bool { return !w.budget.Postpones() }

// keepUp does what has fallen due after a change. The change itself has
// succeeded, so what there is no memory for is left to a much later write.
func (w *writer) keepUp() error {
	for i, chore := range chores {
		if w.budget.HasPutOff() || w.Write < w.index.retryAt[i] || !chore.due(w) {
			continue
		}
		if err := chore.do(w); errors.Is(err, ErrNoMemory) {
			w.discard()
			w.index.retryAt[i] = w.Write + uint64(w.Live/32)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) refit() error {
	if err := w.Codes.Refit(&w.Vectors, w.Count, w.budget); err != nil {
		return err
	}
	w.publish()
	return nil
}

func (w *writer) mendAndCalibrate() error {
	if err := w.builder().Rescue(unforked); err != nil {
		return err
	}
	return w.calibrate()
}
