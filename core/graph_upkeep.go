package core

import "annpar/core/graphindex/build"

var graphChores = []chore{
	{func(w *writer) bool { return w.wasteful(0) }, proximityGraph{}.compact, compacting},
	// This comes first among the short ones, since it may be put off, and none may then be done twice.
	{(*writer).refitIsUrgent, (*writer).refitAtOnce, nil},
	{func(w *writer) bool { return w.SweepIsDue() || w.Sweeping() }, (*writer).sweep, nil},
	{(*writer).refitIsDue, (*writer).refit, refitting},
	{(*writer).rehashIsDue, (*writer).rehash, nil},
	{(*writer).recheckIsDue, (*writer).recheck, spotCheck},
	{(*writer).calibrationIsDue, (*writer).mendAndCalibrate, calibrating},
	{(*writer).lacksProfile, (*writer).measureProfile, calibrating},
}

func (proximityGraph) chores() []chore { return graphChores }

func (w *writer) mendAndCalibrate() error {
	if err := w.builder().Centre(w.Count); err != nil {
		return err
	}
	err := w.builder().FindRescues(func(found []build.Rescue) {
		w.linkRescued(found)
		w.rescues = append(w.rescues, found...)
	})
	if err != nil {
		return err
	}
	return proximityGraph{}.calibrate(w)
}

func (w *writer) linkRescued(rescues []build.Rescue) {
	if len(rescues) > 0 {
		unforked(func() { w.builder().LinkRescued(rescues) })
	}
}
