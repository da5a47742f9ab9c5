package engine

import (
	"annpar/core/arena"
	"annpar/core/store"
)

// A SlotList has room for some slots. A short one takes no arena, which would cost a small write a system call.
type SlotList struct {
	few  [64]uint32
	many arena.Array[uint32]
}

// Empty returns an empty slice with room for n slots. It lasts until Release.
func (l *SlotList) Empty(n int) ([]uint32, error) {
	if n <= len(l.few) {
		return l.few[:0], nil
	}
	err := l.many.Reserve(n)
	return l.many.Items[:0], err
}

// Release frees the list's memory.
func (l *SlotList) Release() { l.many.Release() }

// Remove hides the vectors with some ids, as one version, and returns how many there were.
func (t *Txn) Remove(ids []int64) (removed int, err error) {
	b := t.Base
	var memory SlotList
	defer memory.Release()
	slots, err := memory.Empty(len(ids))
	if err != nil {
		return 0, err
	}
	for _, id := range ids {
		if slot, found := b.Find(id); found {
			slots = append(slots, slot)
		}
		if err := t.Budget.Err(); err != nil {
			return 0, err
		}
	}
	if len(slots) == 0 {
		return 0, nil
	}
	err = t.InPlace(func() error {
		if err := t.Kind.ExpectRemovals(len(slots)); err != nil {
			return err
		}
		for _, slot := range slots {
			record := &b.Records.Items[slot]
			if record.Removed == store.Never { // an id may be given twice
				t.RemoveSlot(slot)
				t.noteChange(record.ID)
				removed++
			}
		}
		return nil
	})
	return removed, err
}

// RemoveSlot hides a slot from the next version on, in place. The kind must expect the removal.
func (t *Txn) RemoveSlot(slot uint32) {
	t.Base.Retire(slot, t.NextVersion())
	t.Kind.Removed(t, slot)
}
