package core

import (
	"cmp"

	"annpar/core/arena"
	"annpar/core/ivfindex/lists"
	"annpar/core/store"
)

// retrain trains all centroids anew, unless new ones for some of the lists will do.
func (w *writer) retrain() error {
	if !w.lists.Outgrown(w.Live, w.ivf.Lists) && !w.wasteful(0) {
		if plan, suffices := w.lists.PlanPartial(w.Live, lists.ListsFor(w.Live, w.ivf.Lists)); suffices {
			return w.replaceLists(func(*state) error { return w.fillPartlyRetrained(&plan) })
		}
	}
	return w.relist(relisting{end: w.Count, retrain: true})
}

// fillPartlyRetrained advances the draft to the next write. Most lists stay as they were, and so does the calibration.
func (w *writer) fillPartlyRetrained(plan *lists.Partial) error {
	var memory arena.Array[uint32]
	defer memory.Release()
	if err := memory.Reserve(w.Count); err != nil {
		return err
	}
	w.Version++
	replaced := func(slot uint32) bool { return w.Records.Items[slot].Removed == store.Never && plan.Replaces(slot) }
	fresh, _, _, err := w.train(&w.Store, w.Count, replaced, lists.Training{Lists: plan.Fresh})
	if err != nil {
		return err
	}
	defer fresh.Release()
	displaced, staying, err := plan.Displace(w.index.device, fresh, &w.Vectors, w.slotsInUse(w.Count, memory.Items), w.budget)
	if err != nil {
		return err
	}
	model, err := plan.Model(fresh, &w.Vectors, staying)
	if err != nil {
		return err
	}
	if err := w.newLists(model, cmp.Or(w.ivf.BlockSize, lists.BlockRowsFor(w.Live, model.Lists))); err != nil {
		return err
	}
	plan.CarryOver(&w.lists, staying)
	if err := w.lists.Assign(&w.Vectors, displaced, lists.Demand{}, w.budget); err != nil {
		return err
	}
	if err := w.lists.Fill(&w.Store, w.slotsInUse(w.Count, memory.Items), w.budget); err != nil {
		return err
	}
	plan.Settle(&w.lists, w.Live)
	return nil
}
