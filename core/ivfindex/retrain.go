package ivfindex

import (
	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/ivfindex/lists"
)

// canRetrain reports whether the pool has room for new lists of some vectors, beside the old ones.
func (x *Index) canRetrain(vectors int) bool { return x.Lists.HasRoomFor(vectors, x.listsFor(vectors)) }

func (x *Index) retrainingIsDue(t *engine.Txn) bool {
	live := t.Base.Live
	if live == 0 {
		return false
	}
	isStale := x.Lists.Outgrown(live, x.Settings.Lists) || x.Lists.Drifted(live)
	return isStale && x.canRetrain(live)
}

// retrain trains all centroids anew, unless new ones for some of the lists will do.
func (x *Index) retrain(t *engine.Txn) error {
	b := t.Base
	if !x.Lists.Outgrown(b.Live, x.Settings.Lists) && !b.IsWasteful(0) {
		plan, suffices := x.Lists.PlanPartial(b.Live, x.listsFor(b.Live))
		if suffices {
			return x.replaceLists(t, func(*checkpoint) error { return x.fillPartlyRetrained(t, &plan) })
		}
	}
	return x.rebuildLists(t, rebuilding{end: b.Count, retrain: true})
}

// fillPartlyRetrained advances the draft to the next version. Most lists stay as they were, and so does the calibration.
func (x *Index) fillPartlyRetrained(t *engine.Txn, plan *lists.Partial) error {
	b := t.Base
	var memory arena.Array[uint32]
	defer memory.Release()
	if err := memory.Reserve(b.Count); err != nil {
		return err
	}
	b.Version++
	rows := trainingRows{store: &b.Store, end: b.Count, among: plan.Replaces}
	fresh, err := train(t, rows, lists.Training{ListCount: plan.Fresh})
	if err != nil {
		return err
	}
	defer fresh.model.Release()
	displaced, staying, err := plan.Displace(workspaceOf(t).device, fresh.model, &b.Vectors, b.SlotsInUse(b.Count, memory.Items), t.Budget)
	if err != nil {
		return err
	}
	model, err := plan.Model(fresh.model, &b.Vectors, staying)
	if err != nil {
		return err
	}
	if err := x.newLists(t, model, x.blockRowsFor(b.Live, model.ListCount)); err != nil {
		return err
	}
	plan.CarryOver(&x.Lists, staying)
	if err := x.Lists.Assign(&b.Vectors, displaced, lists.Demand{}, t.Budget); err != nil {
		return err
	}
	if err := x.Lists.Fill(&b.Store, b.SlotsInUse(b.Count, memory.Items), t.Budget); err != nil {
		return err
	}
	plan.MarkTrained(&x.Lists, b.Live)
	return nil
}
