package core

var graphChores = []chore{
	{func(w *writer) bool { return w.wasteful(0) }, hnswGraph{}.compact, true},
	{func(w *writer) bool { return w.SweepIsDue() || w.Sweeping() }, (*writer).sweep, false},
	{func(w *writer) bool { return w.useCodes && w.Live > 0 && w.Codes.Outgrows(w.Metric, 0) }, (*writer).refit, true},
	{(*writer).calibrationIsDue, (*writer).mendAndCalibrate, true},
	{(*writer).recheckIsDue, (*writer).recheck, true},
}

func (hnswGraph) chores() []chore { return graphChores }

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
	return hnswGraph{}.calibrate(w)
}
