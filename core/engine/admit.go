package engine

import (
	"annpar/core/store"
	"annpar/core/vectors"
)

// Pending rows have been copied to the slots from Start to End, past the base's Count, where no search sees them.
// Their records hold their ids. A kind admits them by the steps in this file.
type Pending struct {
	Start, End int
	Replace    bool // whether an id may be in the index already
}

// Count is how many rows are pending.
func (p Pending) Count() int { return p.End - p.Start }

// CheckIDs refuses an id that some pending rows have twice, or that the index has and must keep.
func (t *Txn) CheckIDs(rows Pending) error {
	records := t.Base.Records.Items[rows.Start:rows.End]
	if !rows.Replace {
		if err := t.checkIDsAreNew(records); err != nil {
			return err
		}
	}
	if len(records) <= 1 {
		return nil
	}
	seen, err := store.NewIDTable(len(records))
	if err != nil {
		return err
	}
	defer seen.Cells.Release()
	repeated, err := seen.Fill(records, t.Budget.Progress)
	if repeated != nil {
		return Invalid("ids rows %d and %d are both %d; expected each id once", repeated[0], repeated[1], records[repeated[0]].ID)
	}
	return err
}

func (t *Txn) checkIDsAreNew(records []store.Record) error {
	for row, record := range records {
		if _, found := t.Base.Find(record.ID); found {
			return Invalid("ids row %d: id %d is already in the index; upsert replaces", row, record.ID)
		}
		if err := t.Budget.Err(); err != nil {
			return err
		}
	}
	return nil
}

// A SmallBatch is a few pending rows that are admitted in place, beside searches.
type SmallBatch struct {
	Pending  []uint32 // the slots that they wait in
	IDs      []int64
	Replaced []uint32 // the slots that some of the ids have now
}

// BeginSmallBatch takes the pending rows in some slots, and makes room for their ids.
// It passes over those that the index has already, bit for bit.
func (t *Txn) BeginSmallBatch(start, end int) (batch SmallBatch, err error) {
	b := t.Base
	for slot := uint32(start); slot < uint32(end); slot++ {
		id := b.Records.Items[slot].ID
		old, found := b.Find(id)
		if found && b.AreIdentical(old, slot) {
			continue
		}
		batch.Pending = append(batch.Pending, slot)
		batch.IDs = append(batch.IDs, id)
		if found {
			batch.Replaced = append(batch.Replaced, old)
		}
	}
	if rows := len(batch.IDs); rows > 0 && b.IDs.Room() < rows {
		err = b.RebuildIDs(rows, t.Budget.Progress)
	}
	return batch, err
}

// AdmitSmallBatch gives slots to ids from a version on, in place. oldest is as Host.OldestRead gave it.
func (t *Txn) AdmitSmallBatch(slots []uint32, ids []int64, version, oldest uint64) {
	b := t.Base
	for i, slot := range slots {
		b.Admit(slot, ids[i], version)
		b.IDs.Insert(slot, b.Records.Items, oldest)
		t.Upkeep.NextIDs.Insert(&b.Store, slot)
		t.noteID(ids[i])
	}
	t.Upkeep.Journal.noteAdmitted(slots)
}

// BeginBulk notes the ids of rows that are admitted all at once, and removes what they replace from a copy of the records.
func (t *Txn) BeginBulk(rows Pending) error {
	b := t.Base
	if rows.Replace {
		if err := b.Records.Detach(); err != nil {
			return err
		}
	}
	for _, record := range b.Records.Items[rows.Start:rows.End] {
		t.noteID(record.ID)
		if rows.Replace {
			if old, found := b.Find(record.ID); found {
				b.Retire(old, t.NextVersion())
			}
		}
		if err := t.Budget.Err(); err != nil {
			return err
		}
	}
	return nil
}

// AdmitBulk admits the rows in the slots from the base's Count to end where they lie, from a version on.
func (t *Txn) AdmitBulk(end int, version uint64) error {
	b := t.Base
	b.Live += end - b.Count
	for slot := uint32(b.Count); slot < uint32(end); slot++ {
		b.Admit(slot, b.Records.Items[slot].ID, version)
	}
	return b.RebuildIDs(0, t.Budget.Progress)
}

// BeginCompaction gives the draft an empty store with room for some rows, and no codes. The caller fills it
// from the old view, which it must release even if there is an error.
func (t *Txn) BeginCompaction(rows int) (old vectors.View, err error) {
	b := t.Base
	old = b.View
	b.View = vectors.View{}
	b.Vectors = store.Vectors{Metric: old.Metric, Element: old.Element, Dim: old.Dim}
	b.Version = old.Version
	b.Sketch.Kind = old.Sketch.Kind
	b.NewLayout()
	b.Calibration.Expire()
	return old, b.Store.Grow(rows)
}

func (t *Txn) noteID(id int64) {
	b := t.Base
	if !b.HasIDs || id > b.LargestID {
		b.LargestID = id
		b.HasIDs = true
	}
	t.noteChange(id)
}

// noteChange records that an id is being added, replaced or removed.
func (t *Txn) noteChange(id int64) {
	t.Base.Calibration.Changed++
	t.Upkeep.Journal.noteChange(id)
}
