package core

import (
	"cmp"

	"annpar/core/arena"
	"annpar/core/ivfindex/lists"
	"annpar/core/store"
)

// A relisting makes new lists beside those that searches use, and then publishes them.
type relisting struct {
	end     int // the rows that wait in the slots from Count to here come in too
	replace bool
	retrain bool
	sample  int  // if not 0, the model is trained on so many rows that wait, and these do not come in
	compact bool // whether the vectors move to new memory, which has no holes
}

// Train makes the rows the sample that the centroids are trained on, in place of adding them.
func (a *Addition) Train(options WriteOptions) error {
	return a.finish(largeWrite, options, func(w *writer) error {
		rows := a.end - a.start
		if !w.isIVF {
			return Invalid("a graph index needs no training")
		}
		if least := max(w.ivf.Lists, 1); rows < least {
			return Invalid("sample has %d rows; expected at least %d, one for each list", rows, least)
		}
		return w.relist(relisting{end: w.Count, retrain: true, sample: rows, compact: true})
	})
}

// heldOut reports whether training passes over the vector with an id. Only such vectors are fair samples of new queries.
func heldOut(id int64) bool { return store.Mix(uint64(id))%8 == 0 }

// relist leaves the draft as it was if it fails.
func (w *writer) relist(r relisting) error {
	return w.replaceLists(func(old *state) error { return w.draftLists(r, old) })
}

// replaceLists shows the lists that draft makes, or goes back to the old state if it fails.
func (w *writer) replaceLists(draft func(old *state) error) error {
	before := w.share()
	defer before.release()
	if err := draft(&before); err != nil {
		w.state, before = before, w.state
		return err
	}
	w.show()
	return nil
}

// draftLists advances the draft to the next write.
func (w *writer) draftLists(r relisting, old *state) error {
	var memory arena.Array[uint32]
	defer memory.Release()
	if err := cmp.Or(w.noteWaiting(w.Count, r.end, r.replace), memory.Reserve(r.end)); err != nil {
		return err
	}
	slots := w.slotsInUse(r.end, memory.Items)
	if w.Version++; r.compact || w.wasteful(r.end-w.Count) {
		if err := w.gather(slots); err != nil {
			return err
		}
		r.end = len(slots)
	}
	if r.end > w.Count {
		for slot := uint32(w.Count); slot < uint32(r.end); slot++ {
			w.Admit(slot, w.Records.Items[slot].ID, w.Version)
		}
		w.Live = len(slots)
		if err := w.RebuildIDs(0, w.budget.Progress); err != nil {
			return err
		}
	}
	if r.retrain {
		return w.fillRetrained(r.sample, old, memory.Items)
	}
	if err := w.newLists(old.lists.Model.Share(), old.lists.BlockRows); err != nil {
		return err
	}
	for slot, former := range slots {
		w.lists.Of.Items[slot] = old.lists.Of.Items[former]
	}
	w.lists.Drift = old.lists.Drift
	w.lists.InheritLosses(&old.lists)
	return w.lists.Fill(&w.Store, w.slotsInUse(w.Count, memory.Items), w.budget)
}

// gather makes the given slots the rows that wait in an empty store.
func (w *writer) gather(slots []uint32) error {
	old := w.Store
	defer func() {
		for _, array := range old.Arrays() {
			array.Release()
		}
	}()
	w.Store = store.Store{Vectors: store.Vectors{Metric: old.Metric, Dim: old.Dim}, Version: old.Version}
	w.NewLayout()
	w.calibration.Expire()
	if err := w.Store.Grow(len(slots)); err != nil {
		return err
	}
	return w.Store.Gather(&old, slots, w.budget)
}

// newLists replaces the draft's lists by empty ones, which take over a model.
func (w *writer) newLists(model *lists.Model, blockRows int) error {
	counts := w.lists.Counts
	w.lists.Release()
	w.lists = lists.NewLists(model, blockRows, counts)
	return w.lists.Open(w.index.device, w.Count)
}

// fillRetrained trains on the vectors or on a sample that waits in the old store, lists the vectors, and calibrates.
func (w *writer) fillRetrained(sample int, old *state, memory []uint32) error {
	source, first, end, listCount := &w.Store, 0, w.Count, lists.ListsFor(w.Live, w.ivf.Lists)
	if sample > 0 {
		source, first, end, listCount = &old.Store, old.Count, old.Count+sample, cmp.Or(w.ivf.Lists, min(max(listCount, lists.ListsFor(sample, 0)), sample))
	}
	inUse := func(slot uint32) bool { return int(slot) >= first && source.Records.Items[slot].Removed == store.Never }
	model, imbalance, trained, err := w.train(source, end, inUse, lists.Training{Lists: listCount, Product: w.ivf.Product})
	if err != nil {
		return err
	}
	if err := w.newLists(model, cmp.Or(w.ivf.BlockSize, lists.BlockRowsFor(max(w.Live, trained), listCount))); err != nil {
		return err
	}
	slots := w.slotsInUse(w.Count, memory)
	if err := w.lists.Assign(&w.Vectors, slots, lists.Demand{}, w.budget); err != nil {
		return err
	}
	if err := w.lists.Fill(&w.Store, slots, w.budget); err != nil {
		return err
	}
	w.lists.Settle(trained, w.Live, imbalance)
	return w.measureProbes()
}

// train completes a training with some of a store's slots below end, and runs it. It returns how many those were too.
func (w *writer) train(source *store.Store, end int, among func(slot uint32) bool, t lists.Training) (model *lists.Model, imbalance float64, size int, err error) {
	var slots arena.Array[uint32]
	defer slots.Release()
	if err := slots.Reserve(end); err != nil {
		return nil, 0, 0, err
	}
	seen, unseen := 0, end
	for slot := range uint32(end) {
		if !among(slot) {
			continue
		}
		if heldOut(source.Records.Items[slot].ID) {
			unseen--
			slots.Items[unseen] = slot
		} else {
			slots.Items[seen] = slot
			seen++
		}
	}
	t.Vectors, t.Seed = &source.Vectors, w.seed
	t.Sample, t.HeldOut = slots.Items[:seen], slots.Items[unseen:]
	size = seen + len(t.HeldOut)
	if seen < t.Lists {
		t.Sample, t.HeldOut = append(t.Sample, t.HeldOut...), nil
	}
	model, imbalance, err = lists.Train(w.index.device, t, w.budget)
	return model, imbalance, size, err
}
