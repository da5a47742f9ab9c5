package core

import (
	"bytes"

	"annpar/core/store"
)

// These are the steps by which rows that wait past Count become vectors of an index.

func (w *writer) noteID(id int64) {
	if !w.hasIDs || id > w.largestID {
		w.largestID, w.hasIDs = id, true
	}
	w.noteChange(id)
}

func (s *state) alike(a, b uint32) bool {
	return bytes.Equal(s.Bytes(a), s.Bytes(b))
}

// changedRows passes over the waiting rows that the index has already, bit for bit.
// It returns the others, their ids, and the slots that they replace.
func (w *writer) changedRows(first uint32, rows int) (waiting []uint32, ids []int64, replaced []uint32) {
	for slot := first; slot < first+uint32(rows); slot++ {
		id := w.Records.Items[slot].ID
		old, found := w.Find(id)
		if found && w.alike(old, slot) {
			continue
		}
		if waiting, ids = append(waiting, slot), append(ids, id); found {
			replaced = append(replaced, old)
		}
	}
	return waiting, ids, replaced
}

func (w *writer) makeRoomForIDs(rows int) error {
	if w.IDs.Room() >= rows {
		return nil
	}
	return w.RebuildIDs(rows, w.budget.Progress)
}

// admit gives slots to ids from a write on, in place.
func (w *writer) admit(slots []uint32, ids []int64, write, oldest uint64) {
	for i, slot := range slots {
		w.Admit(slot, ids[i], write)
		w.IDs.Insert(slot, w.Records.Items, oldest)
		w.index.nextIDs.Insert(&w.Store, slot)
		w.noteID(ids[i])
	}
	w.noteAdmitted(slots)
}

// noteWaiting notes the ids in slots start to end, and removes what they replace from a copy of the records.
func (w *writer) noteWaiting(start, end int, replace bool) error {
	if replace {
		if err := w.Records.Detach(); err != nil {
			return err
		}
	}
	for _, record := range w.Records.Items[start:end] {
		if w.noteID(record.ID); replace {
			if old, found := w.Find(record.ID); found {
				w.Retire(old, w.Version+1)
			}
		}
		if err := w.budget.Err(); err != nil {
			return err
		}
	}
	return nil
}

// slotsInUse lists, in memory, the slots below end that have not been removed.
func (s *state) slotsInUse(end int, memory []uint32) []uint32 {
	slots := memory[:0]
	for slot, record := range s.Records.Items[:end] {
		if record.Removed == store.Never {
			slots = append(slots, uint32(slot))
		}
	}
	return slots
}
