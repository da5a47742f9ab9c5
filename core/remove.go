package core

import (
	"annpar/core/arena"
	"annpar/core/store"
)

// Remove hides the vectors with the given ids, as one write, and returns how many there were.
func (ix *Index) Remove(ids []int64, options WriteOptions) (removed int, err error) {
	err = ix.write(len(ids), options, func(w *writer) error {
		var few [64]uint32
		var many arena.Array[uint32]
		defer many.Release()
		slots := few[:0]
		if len(ids) > len(few) {
			if err := many.Reserve(len(ids)); err != nil {
				return err
			}
			slots = many.Items[:0]
		}
		for _, id := range ids {
			if slot, found := w.Find(id); found {
				slots = append(slots, slot)
			}
			if err := w.budget.Err(); err != nil {
				return err
			}
		}
		if len(slots) == 0 {
			return nil
		}
		return w.inPlace(func() error {
			if w.isIVF {
				if err := w.lists.ExpectRemovals(len(slots)); err != nil {
					return err
				}
			}
			for _, slot := range slots {
				if w.Records.Items[slot].Removed == store.Never { // an id may be given twice
					w.retire(slot)
					w.noteChange(w.Records.Items[slot].ID)
					removed++
				}
			}
			return nil
		})
	})
	return removed, err
}

// retire hides a slot from the next write on, in place.
func (w *writer) retire(slot uint32) {
	w.Retire(slot, w.Version+1)
	if w.isIVF {
		w.lists.NoteLoss(&w.Vectors, slot)
		w.lists.Remove(slot, w.Version+1)
	}
}
