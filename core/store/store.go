package store

import (
	"annpar/core/arena"
	"annpar/core/simd"
	"annpar/core/team"
)

// A Store is the vectors and ids of an index as of one write. Its slots are
// those below Count; the arrays may run on into rows that are being added.
type Store struct {
	Vectors
	Records arena.Array[Record]
	IDs     IDTable
	Count   int
	Write   uint64
}

// Arrays lists the memory held.
func (s *Store) Arrays() []arena.Shared { return append(s.Vectors.Arrays(), &s.Records, &s.IDs.Cells) }

// Grow makes room for count slots in all.
func (s *Store) Grow(count int) error {
	if err := s.Vectors.Grow(count); err != nil {
		return err
	}
	return s.Records.Grow(count)
}

// Find returns the slot of an id.
func (s *Store) Find(id int64) (slot uint32, found bool) {
	slot, found = s.IDs.Find(id, s.Records.Items[:s.Count])
	return slot, found && s.Records.Items[slot].VisibleAt(s.Write)
}

// RebuildIDs moves the ids to a table of their own, with room for count.
func (s *Store) RebuildIDs(count int, progress *team.Progress) error {
	table, err := NewIDTable(count)
	if err != nil {
		return err
	}
	s.IDs.Cells.Release()
	s.IDs = table
	return s.enterIDs(0, s.Count, progress)
}

func (s *Store) enterIDs(start, end int, progress *team.Progress) error {
	for slot := start; slot < end; slot++ {
		if err := progress.Err(); err != nil {
			return err
		}
		s.IDs.Insert(uint32(slot), s.Records.Items)
	}
	return nil
}

// Admit makes the slots from Count up to count part of the store, as the next
// write. It may be cancelled only while no reader shares the id table.
func (s *Store) Admit(count int, progress *team.Progress) error {
	start := s.Count
	s.Count, s.Write = count, s.Write+1
	for slot := start; slot < count; slot++ {
		s.Records.Items[slot].Added = s.Write
	}
	return s.enterIDs(start, count, progress)
}

// PrefetchRecords starts loading the records of some slots.
func (s *Store) PrefetchRecords(slots []uint32) { simd.Prefetch(s.Records.Items, 1, slots) }
