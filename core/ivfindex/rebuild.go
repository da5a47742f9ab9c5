package ivfindex

import (
	"cmp"

	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/ivfindex/lists"
)

// A rebuilding makes new lists beside those that searches use, and then publishes them.
type rebuilding struct {
	end     int  // the pending rows in the slots up to here come in too
	replace bool // as in engine.Pending
	retrain bool
	sample  int  // if not 0, the centroids are trained on so many pending rows, and these do not come in
	compact bool // whether the vectors move to new memory, which has no holes
}

// A checkpoint is a draft as it was before its lists were replaced.
type checkpoint struct {
	base  engine.Base
	lists lists.Lists
}

func (c *checkpoint) arrays() []arena.Shared { return append(c.base.Arrays(), &c.lists) }

// Train makes some pending rows the sample that the centroids are trained on, in place of adding them.
func (x *Index) Train(t *engine.Txn, rows engine.Pending) error {
	least := max(x.Settings.Lists, 1)
	if rows.Count() < least {
		return engine.Invalid("sample has %d rows; expected at least %d, one for each list", rows.Count(), least)
	}
	return x.rebuildLists(t, rebuilding{end: t.Base.Count, retrain: true, sample: rows.Count(), compact: true})
}

// rebuildLists leaves the draft as it was if it fails.
func (x *Index) rebuildLists(t *engine.Txn, r rebuilding) error {
	return x.replaceLists(t, func(old *checkpoint) error { return x.draftLists(t, r, old) })
}

// replaceLists shows the lists that draft makes, in the next version. If that fails, it goes back to what was before.
func (x *Index) replaceLists(t *engine.Txn, draft func(old *checkpoint) error) error {
	old := checkpoint{*t.Base, x.Lists}
	arena.RetainAll(old.arrays())
	defer arena.ReleaseAll(old.arrays())
	if err := draft(&old); err != nil {
		*t.Base, old.base = old.base, *t.Base
		x.Lists, old.lists = old.lists, x.Lists
		return err
	}
	t.Host.MakeCurrent()
	return nil
}

// draftLists advances the draft to the next version.
func (x *Index) draftLists(t *engine.Txn, r rebuilding, old *checkpoint) error {
	b := t.Base
	if err := t.BeginBulk(engine.Pending{Start: b.Count, End: r.end, Replace: r.replace}); err != nil {
		return err
	}
	var memory arena.Array[uint32]
	defer memory.Release()
	if err := memory.Reserve(r.end); err != nil {
		return err
	}
	slots, end := b.SlotsInUse(r.end, memory.Items), r.end
	b.Version++
	if r.compact || b.IsWasteful(end-b.Count) {
		if err := moveToNewStore(t, slots); err != nil {
			return err
		}
		end = len(slots)
	}
	if end > b.Count {
		if err := t.AdmitBulk(end, b.Version); err != nil {
			return err
		}
	}
	if r.retrain {
		return x.fillRetrained(t, r.sample, &old.base, memory.Items)
	}

	// The centroids stay, so each vector stays in its list.
	if err := x.newLists(t, old.lists.Model.Share(), old.lists.BlockRows); err != nil {
		return err
	}
	for slot, former := range slots {
		x.Lists.Assignments.Items[slot] = old.lists.Assignments.Items[former]
	}
	x.Lists.Drift = old.lists.Drift
	x.Lists.InheritLosses(&old.lists)
	return x.Lists.Fill(&b.Store, b.SlotsInUse(b.Count, memory.Items), t.Budget)
}

// moveToNewStore makes the vectors in some slots the pending rows of an empty store.
func moveToNewStore(t *engine.Txn, slots []uint32) error {
	old, err := t.BeginCompaction(len(slots))
	defer arena.ReleaseAll(old.Arrays())
	if err != nil {
		return err
	}
	return t.Base.Store.Gather(&old.Store, slots, t.Budget)
}

// newLists replaces the draft's lists by empty ones, which take over a model.
func (x *Index) newLists(t *engine.Txn, model *lists.Model, blockRows int) error {
	counts := x.Lists.Counts
	x.Lists.Release()
	x.Lists = lists.NewLists(model, blockRows, counts)
	return x.Lists.Open(workspaceOf(t).device, t.Base.Count)
}

// blockRowsFor is the size of the blocks for some vectors in some lists.
func (x *Index) blockRowsFor(vectors, listCount int) int {
	return cmp.Or(x.Settings.BlockSize, lists.BlockRowsFor(vectors, listCount))
}

// fillRetrained trains on the vectors, or on a sample of so many rows that is pending in the old base.
// It then fills new lists, and calibrates. memory has room for each slot.
func (x *Index) fillRetrained(t *engine.Txn, sample int, old *engine.Base, memory []uint32) error {
	b := t.Base
	rows := trainingRows{store: &b.Store, end: b.Count}
	listCount := x.listsFor(b.Live)
	if sample > 0 {
		rows = trainingRows{store: &old.Store, start: old.Count, end: old.Count + sample}
		byBoth := max(listCount, lists.CountFor(sample, 0))
		listCount = cmp.Or(x.Settings.Lists, min(byBoth, sample))
	}
	trained, err := train(t, rows, lists.Training{ListCount: listCount, Product: x.Settings.Product})
	if err != nil {
		return err
	}
	if err := x.newLists(t, trained.model, x.blockRowsFor(max(b.Live, trained.rows), listCount)); err != nil {
		return err
	}
	slots := b.SlotsInUse(b.Count, memory)
	if err := x.Lists.Assign(&b.Vectors, slots, lists.Demand{}, t.Budget); err != nil {
		return err
	}
	if err := x.Lists.Fill(&b.Store, slots, t.Budget); err != nil {
		return err
	}
	x.Lists.MarkTrained(trained.rows, b.Live, trained.imbalance)
	return x.measureProbes(t)
}
