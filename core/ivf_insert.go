package core

import (
	"errors"

	"annpar/core/arena"
	"annpar/core/ivfindex/lists"
)

// place makes new lists for the first rows, and for so many that they call for new centroids anyway.
func (invertedLists) place(w *writer, start, end int, replace bool) error {
	rebuild := func() error { return w.relist(relisting{end: end, replace: replace, retrain: true}) }
	if !w.lists.Ready() {
		return rebuild()
	}
	if size := w.sizeWith(start, end); size-w.Live > w.Live/4 && w.lists.Outgrown(size, w.ivf.Lists) && w.canRetrain(size) {
		if err := rebuild(); !errors.Is(err, ErrPoolFull) {
			return err
		}
	}
	wear := w.lists.Drift
	err := w.insert(start, end)
	if err != nil {
		w.lists.Drift = wear
	}
	if err != nil || end-w.Count > max(w.Count/64, 256) { // the rows have left the room where they waited
		w.Shorten()
		w.lists.Of.Shorten(w.Count)
		w.publish()
	}
	return err
}

// sizeWith is how many vectors there will be once the rows that wait in slots start to end are in.
func (w *writer) sizeWith(start, end int) int {
	size := w.Live
	for _, record := range w.Records.Items[start:end] {
		if w.budget.Err() != nil {
			break
		}
		if _, found := w.Find(record.ID); !found {
			size++
		}
	}
	return size
}

// insert appends the rows that wait in slots start to end to the lists that searches
// are scanning. It takes the blocks for all of them first, so a full pool refuses them all.
func (w *writer) insert(start, end int) (err error) {
	var waiting arena.Array[uint32]
	defer waiting.Release()
	slots := make([]uint32, 0, 64)
	if end-start > cap(slots) {
		if err := waiting.Reserve(end - start); err != nil {
			return err
		}
		slots = waiting.Items[:0]
	}
	for slot := uint32(start); slot < uint32(end) && w.budget.Err() == nil; slot++ {
		if old, found := w.Find(w.Records.Items[slot].ID); !found || !w.alike(old, slot) {
			slots = append(slots, slot)
		}
	}
	if unforked(func() { err = w.lists.Grow(end) }); err != nil {
		return err
	}
	demand := lists.Demand{}
	if err := w.lists.Assign(&w.Vectors, slots, demand, w.budget); err != nil {
		return err
	}
	if err := w.reserve(demand); err != nil {
		return err
	}
	for batch := lists.BatchRows(w.Width()); start < end && err == nil; start += batch {
		if err = w.budget.Err(); err == nil {
			err = w.insertBatch(uint32(start), min(batch, end-start))
		}
	}
	return err
}

func (w *writer) reserve(demand lists.Demand) (err error) {
	try := func() { err = w.lists.Reserve(demand, w.Version+1) }
	if unforked(try); errors.Is(err, ErrPoolFull) {
		if !w.lists.OnCPU() { // a job's lists share a GPU's pool
			w.abandonJobAndBackOff()
		}
		if err := w.squeeze(readerPatience); err != nil {
			return err
		}
		unforked(try)
	}
	return err
}

func (w *writer) insertBatch(first uint32, rows int) error {
	waiting, ids, replaced := w.changedRows(first, rows)
	if rows = len(waiting); rows == 0 {
		return nil
	}
	if err := w.makeRoomForIDs(rows); err != nil {
		return err
	}
	slots, oldest := make([]uint32, 0, rows), w.oldest()
	w.lists.FreeSlots(w.oldestForReuse(), func(slot uint32) bool {
		slots = append(slots, slot)
		return len(slots) < rows
	})
	reused, entries := len(slots), make([]lists.Entry, rows)
	for i := range entries {
		if i >= reused {
			slots = append(slots, uint32(w.Count+i-reused))
		}
		entries[i] = lists.Entry{Slot: slots[i], List: w.lists.Of.Items[waiting[i]]}
	}
	return w.inPlace(func() error {
		if err := w.lists.ExpectRemovals(len(replaced)); err != nil {
			return err
		}
		for i, slot := range slots {
			w.Copy(slot, &w.Vectors, waiting[i])
		}
		w.lists.Reuse(reused)
		if err := w.lists.Insert(&w.Vectors, entries, w.budget.Threads); err != nil {
			return err
		}
		w.admit(slots, ids, w.Version+1, oldest)
		for _, old := range replaced {
			w.retire(old)
		}
		w.Live += rows
		w.lists.Peak = max(w.lists.Peak, w.Live)
		return nil
	})
}
