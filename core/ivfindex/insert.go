package ivfindex

import (
	"errors"

	"annpar/core/engine"
	"annpar/core/ivfindex/lists"
)

// Insert makes new lists for the first rows, and for so many that they call for new centroids anyway. It appends all others.
func (x *Index) Insert(t *engine.Txn, rows engine.Pending) error {
	b := t.Base
	withRows := rebuilding{end: rows.End, replace: rows.Replace, retrain: true}
	if !x.Lists.Ready() {
		return x.rebuildLists(t, withRows)
	}
	size := sizeWith(t, rows)
	isLarge := size-b.Live > b.Live/4
	if isLarge && x.Lists.Outgrown(size, x.Settings.Lists) && x.canRetrain(size) {
		err := x.rebuildLists(t, withRows)
		if !errors.Is(err, lists.ErrPoolFull) {
			return err
		}
	}
	drift := x.Lists.Drift
	err := x.appendRows(t, rows)
	if err != nil {
		x.Lists.Drift = drift
	}
	// Rows that took vacant slots, or did not come in, have left the room in which they waited.
	if err != nil || rows.End-b.Count > max(b.Count/64, 256) {
		b.Shorten()
		x.Lists.Assignments.Shorten(b.Count)
		t.Publish()
	}
	return err
}

// sizeWith is how many vectors there will be once some pending rows are in.
func sizeWith(t *engine.Txn, rows engine.Pending) int {
	size := t.Base.Live
	for _, record := range t.Base.Records.Items[rows.Start:rows.End] {
		if t.Budget.Err() != nil {
			break
		}
		if _, found := t.Base.Find(record.ID); !found {
			size++
		}
	}
	return size
}

// appendRows appends to the lists that searches are scanning. It takes the blocks for all rows first, so a full pool refuses them all.
func (x *Index) appendRows(t *engine.Txn, rows engine.Pending) error {
	demand, err := x.assign(t, rows)
	if err != nil {
		return err
	}
	if err := x.reserve(t, demand); err != nil {
		return err
	}
	batchRows := lists.BatchRows(t.Base.Width())
	for start := rows.Start; start < rows.End; start += batchRows {
		if err := t.Budget.Err(); err != nil {
			return err
		}
		if err := x.appendSmallBatch(t, start, min(start+batchRows, rows.End)); err != nil {
			return err
		}
	}
	return nil
}

// assign finds the list of each row that the index does not have already.
func (x *Index) assign(t *engine.Txn, rows engine.Pending) (lists.Demand, error) {
	b := t.Base
	var memory engine.SlotList
	defer memory.Release()
	slots, err := memory.Empty(rows.Count())
	if err != nil {
		return nil, err
	}
	for slot := uint32(rows.Start); slot < uint32(rows.End); slot++ {
		if err := t.Budget.Err(); err != nil {
			return nil, err
		}
		old, found := b.Find(b.Records.Items[slot].ID)
		if !found || !b.AreIdentical(old, slot) {
			slots = append(slots, slot)
		}
	}
	if err := engine.TryUnforked(func() error { return x.Lists.Grow(rows.End) }); err != nil {
		return nil, err
	}
	demand := lists.Demand{}
	return demand, x.Lists.Assign(&b.Vectors, slots, demand, t.Budget)
}

// reserve takes the blocks for a demand. If the pool is full, it frees what it can and tries again.
func (x *Index) reserve(t *engine.Txn, demand lists.Demand) error {
	take := func() error { return x.Lists.Reserve(demand, t.NextVersion()) }
	err := engine.TryUnforked(take)
	if !errors.Is(err, lists.ErrPoolFull) {
		return err
	}
	if !x.Lists.OnCPU() { // a job's lists share a GPU's pool
		t.Host.AbandonJob()
	}
	if err := x.squeeze(t, searchPatience); err != nil {
		return err
	}
	return engine.TryUnforked(take)
}

// appendSmallBatch moves the pending rows in some slots to vacant ones, if there are any, and appends them as one version.
func (x *Index) appendSmallBatch(t *engine.Txn, start, end int) error {
	b := t.Base
	batch, err := t.BeginSmallBatch(start, end)
	if err != nil || len(batch.IDs) == 0 {
		return err
	}
	oldest := t.Host.OldestRead()
	slots, reused := x.chooseSlots(t, len(batch.IDs))
	entries := make([]lists.Entry, len(slots))
	for i, slot := range slots {
		entries[i] = lists.Entry{Slot: slot, List: x.Lists.Assignments.Items[batch.Pending[i]]}
	}
	return t.InPlace(func() error {
		if err := x.ExpectRemovals(len(batch.Replaced)); err != nil {
			return err
		}
		for i, slot := range slots {
			b.Copy(slot, &b.Vectors, batch.Pending[i])
		}
		x.Lists.Reuse(reused)
		if err := x.Lists.Insert(&b.Vectors, entries, t.Budget.Threads); err != nil {
			return err
		}
		t.AdmitSmallBatch(slots, batch.IDs, t.NextVersion(), oldest)
		for _, old := range batch.Replaced {
			t.RemoveSlot(old)
		}
		b.Live += len(slots)
		x.Lists.Peak = max(x.Lists.Peak, b.Live)
		return nil
	})
}

// chooseSlots gives n slots: first vacant ones, of which it returns the number, and then new ones.
func (x *Index) chooseSlots(t *engine.Txn, n int) (slots []uint32, reused int) {
	slots = make([]uint32, 0, n)
	x.Lists.FreeSlots(t.OldestForReuse(), func(slot uint32) bool {
		slots = append(slots, slot)
		return len(slots) < n
	})
	reused = len(slots)
	for i := range n - reused {
		slots = append(slots, uint32(t.Base.Count+i))
	}
	return slots, reused
}

// ExpectRemovals makes room to note them.
func (x *Index) ExpectRemovals(n int) error { return x.Lists.ExpectRemovals(n) }

// Removed queues the slot's entry to be erased, once no search can return it.
func (x *Index) Removed(t *engine.Txn, slot uint32) {
	x.Lists.NoteLoss(&t.Base.Vectors, slot)
	x.Lists.Remove(slot, t.NextVersion())
}
