package core

import "errors"

// KeepUp does the upkeep that a brief or cancelled call has left.
func (ix *Index) KeepUp(options WriteOptions) error {
	return ix.write(options, func(*writer) error { return nil })
}

// keepUp does what has fallen due after a change. Searches are right without it,
// so what there is no memory for is left to a later write.
func (w *writer) keepUp() error {
	for _, chore := range []struct {
		due  func() bool
		long bool
		do   func() error
	}{
		{func() bool { return w.wasteful(0) }, true, func() error { return w.compact(w.Count) }},
		{func() bool { return true }, false, w.sweep},
		{func() bool { return w.useCodes && w.Live > 0 && w.Codes.Outgrows(w.Metric, 0) }, true, w.refit},
		{func() bool { return w.Live >= minCalibrated && w.calibration.Due() }, true, w.calibrate},
	} {
		if !chore.due() {
			continue
		}
		if chore.long && w.budget.Postpones() {
			return nil
		}
		if err := chore.do(); errors.Is(err, ErrNoMemory) {
			w.discard()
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
