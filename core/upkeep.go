package core

import "errors"

// KeepUp does the upkeep that a brief or cancelled call has left.
func (ix *Index) KeepUp(options WriteOptions) error {
	return ix.write(options, func(*writer) error { return nil })
}

type chore struct {
	due  func(*writer) bool
	do   func(*writer) error
	long bool // a brief call puts it off
}

const choreCount = 5

var chores = [choreCount]chore{
	{func(w *writer) bool { return w.wasteful(0) }, func(w *writer) error { return w.compact(w.Count) }, true},
	{func(w *writer) bool { return w.SweepIsDue() || w.Sweeping() }, (*writer).sweep, false},
	{func(w *writer) bool { return w.useCodes && w.Live > 0 && w.Codes.Outgrows(w.Metric, 0) }, (*writer).refit, true},
	{func(w *writer) bool { return w.Live >= minCalibrated && w.calibration.Due() }, (*writer).mendAndCalibrate, true},
	{func(w *writer) bool { return w.Live >= minCalibrated && w.calibration.CheckDue() }, (*writer).recheck, true},
}

// keepUp does what has fallen due after a change. The change itself has
// succeeded, so what there is no memory for is left to a much later write.
func (w *writer) keepUp() error {
	for i, chore := range chores {
		if w.budget.HasPutOff() || w.Write < w.index.retryAt[i] || !chore.due(w) || chore.long && w.budget.Postpones() {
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
