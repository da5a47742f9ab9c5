package store

import (
	"math"
	"slices"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/parallel"
)

// A copy of a Store shares its arrays with the original. This file turns such a copy into a snapshot,
// which later writes do not reach. Until that is done, writes may reuse only the slots that are
// vacant in the copy: those that had been removed by the version vacantBy.

const recordsPerGrain = 1 << 14

// SettleRecords copies the records, as they were at the store's version, to memory that the store takes over.
func (s *Store) SettleRecords(memory *arena.Array[Record], vacantBy uint64, budget parallel.Budget) error {
	err := budget.For(s.Count, recordsPerGrain, func(_, start, end int) error {
		for slot := start; slot < end; slot++ {
			memory.Items[slot] = s.Records.Items[slot].asOf(s.Version, vacantBy)
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.Records.Release()
	s.Records = *memory
	*memory = arena.Array[Record]{}
	return nil
}

// asOf is the record as it was at a version. All vacant slots get the same record, since a write may have reused some.
func (r *Record) asOf(version, vacantBy uint64) Record {
	// A reused slot gets its Added first, so Removed is read first.
	removed := atomic.LoadUint64(&r.Removed)
	added := atomic.LoadUint64(&r.Added)
	if removed <= vacantBy || added > version {
		return Record{ID: math.MinInt64, Removed: vacantBy}
	}
	if removed > version {
		removed = Never
	}
	return Record{ID: r.ID, Added: added, Removed: removed}
}

// DetachVectors gives a store with settled records its own memory for the rest, so that it can take writes.
// Some vector must be live. A copy of it stands in for the removed ones.
func (s *Store) DetachVectors(budget parallel.Budget) error {
	shared := s.Vectors
	defer func() {
		shared.Rows.Release()
		shared.Scales.Release()
	}()
	s.Rows = arena.Array[byte]{}
	s.Scales = arena.Array[float32]{}
	s.touched.Release()
	if err := s.Records.Detach(); err != nil {
		return err
	}
	if err := s.Grow(s.Count); err != nil {
		return err
	}
	standIn := slices.IndexFunc(s.Records.Items, func(r Record) bool { return r.Removed == Never })
	return budget.For(s.Count, s.Grain(), func(_, start, end int) error {
		for slot := uint32(start); slot < uint32(end); slot++ {
			source := slot
			if !s.Visible(slot) {
				source = uint32(standIn)
			}
			s.Copy(slot, &shared, source)
		}
		return nil
	})
}

// SharesVectorsWith reports whether two stores that are not empty have their rows in the same memory.
func (s *Store) SharesVectorsWith(other *Store) bool { return s.Rows.IsViewOf(other.Rows) }
