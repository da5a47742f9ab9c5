package store

import (
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/parallel"
)

// These turn a copy of a store into one that later writes do not reach. Meanwhile those may
// reuse only the slots that were vacant in the copy: the ones removed by some write.

const recordsPerGrain = 1 << 14

// SettleRecords moves the records to some memory, which the store takes over, and leaves out later writes.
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

// asOf makes the records of all vacant slots alike, since some may have been overwritten. It reads as VisibleAt does.
func (r *Record) asOf(write, vacantBy uint64) Record {
	removed := atomic.LoadUint64(&r.Removed)
	added := atomic.LoadUint64(&r.Added)
	if removed <= vacantBy || added > write {
		return Record{ID: math.MinInt64, Removed: vacantBy}
	}
	if removed > write {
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
	if err := errors.Join(s.Records.Detach(), s.Grow(s.Count)); err != nil {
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
