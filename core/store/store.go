// Package store keeps what was added to an index, the vectors and their ids, and finds
// exact neighbours among them.
//
// A slot is a row number. A version is a counter that rises with each write. Readers hold
// copies of a Store that share its arrays with the writer's, and each sees only the slots
// that were live at its own version.
package store

import (
	"fmt"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
)

// A Store is the vectors and ids of an index at one version. Its slots are
// those below Count; the arrays may run on into rows that are being added.
type Store struct {
	Vectors
	Records arena.Array[Record]
	IDs     IDTable
	touched arena.Array[uint64] // for each block of slots, the last version that changed one
	Count   int                 // of the slots, live or removed
	Live    int                 // how many of those are visible
	Version uint64
	Vacancies
	layout uint64 // stores that share it number their slots alike
}

// blockSlots is how many slots share an entry of Store.touched.
const blockSlots = 256

var lastLayout atomic.Uint64

// NewLayout tells filters that slot numbers from before mean nothing here.
func (s *Store) NewLayout() { s.layout = lastLayout.Add(1) }

// Arrays lists the memory held.
func (s *Store) Arrays() []arena.Shared {
	return append(s.Vectors.Arrays(), &s.Records, &s.IDs.Cells, &s.touched)
}

// Grow makes room for count slots in all.
func (s *Store) Grow(count int) error {
	if err := s.Vectors.Grow(count); err != nil {
		return err
	}
	if err := s.Records.Grow(count); err != nil {
		return err
	}
	blocks := simd.Padded(count, blockSlots) / blockSlots
	return s.touched.Grow(blocks)
}

// Shorten drops the room past Count.
func (s *Store) Shorten() {
	s.Rows.Shorten(s.Count * s.RowBytes())
	s.Scales.Shorten(s.Count)
	s.Records.Shorten(s.Count)
}

// Visible reports whether a slot holds a vector of the index.
func (s *Store) Visible(slot uint32) bool { return s.Records.Items[slot].VisibleAt(s.Version) }

// Find returns the slot of an id.
func (s *Store) Find(id int64) (slot uint32, found bool) {
	return s.IDs.Find(id, s.Records.Items[:s.Count], s.Version)
}

// RebuildIDs moves the ids to a table of their own, with room for more.
func (s *Store) RebuildIDs(more int, progress *parallel.Progress) error {
	table, err := NewIDTable(s.Live + more)
	if err != nil {
		return err
	}
	s.IDs.Cells.Release()
	s.IDs = table
	duplicates, err := s.IDs.Fill(s.Records.Items[:s.Count], progress)
	if duplicates != nil {
		return fmt.Errorf("slots %d have the same id", duplicates)
	}
	return err
}

// Admit gives a slot to an id from a version on. The slot is free, or the one at Count.
func (s *Store) Admit(slot uint32, id int64, version uint64) {
	// Removed is set last, so that no reader sees the slot before the rest is in place.
	record := &s.Records.Items[slot]
	atomic.StoreUint64(&record.Added, version)
	record.ID = id
	atomic.StoreUint64(&record.Removed, Never)
	atomic.StoreUint64(&s.touched.Items[slot/blockSlots], version)
	s.Count = max(s.Count, int(slot)+1)
}

// Retire hides a visible slot from a version on.
func (s *Store) Retire(slot uint32, version uint64) {
	atomic.StoreUint64(&s.Records.Items[slot].Removed, version)
	atomic.StoreUint64(&s.touched.Items[slot/blockSlots], version)
	s.Live--
	s.Owed += sweepPace
}

// Gather fills the first slots with copies of another's slots, in the given order. It changes no count.
func (s *Store) Gather(from *Store, order []uint32, budget parallel.Budget) error {
	return budget.For(len(order), s.Grain(), func(_, start, end int) error {
		for slot := start; slot < end; slot++ {
			s.Copy(uint32(slot), &from.Vectors, order[slot])
			s.Records.Items[slot] = Record{ID: from.Records.Items[order[slot]].ID, Removed: Never}
		}
		return nil
	})
}

// PrefetchRecords starts loading the records of some slots.
func (s *Store) PrefetchRecords(slots []uint32) { simd.Prefetch(s.Records.Items, 1, slots) }
