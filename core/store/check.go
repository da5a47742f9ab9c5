package store

import (
	"fmt"
	"slices"

	"annpar/core/parallel"
)

// CheckRecords verifies the counts, and the order of the writes.
func (s *Store) CheckRecords() error {
	live, free := 0, 0
	for slot, record := range s.Records.Items[:s.Count] {
		if record.Added > s.Version || record.Removed != Never && (record.Removed > s.Version || record.Removed <= record.Added) {
			return fmt.Errorf("slot %d has writes out of order", slot)
		}
		if record.Removed == Never {
			live++
		} else if s.IsFree(uint32(slot)) {
			if free++; slot < s.NextFree {
				return fmt.Errorf("free slot %d would never be reused", slot)
			}
		}
	}
	if live != s.Live || free != s.Free {
		return fmt.Errorf("%d slots are live and %d free, but the counts say %d and %d", live, free, s.Live, s.Free)
	}
	if s.Freed > s.Condemned || s.Condemned > s.Version || s.FreedAt > s.Version || s.Version > Never/2 ||
		min(s.Cursor, s.NextFree, s.Owed) < 0 || max(s.Cursor, s.NextFree) > s.Count || s.Cursor > 0 && !s.Sweeping() {
		return fmt.Errorf("the sweep's state %+v is impossible at write %d", s.Vacancies, s.Version)
	}
	return nil
}

// CheckIDs verifies that each id leads to its slot.
func (s *Store) CheckIDs() error {
	for slot, record := range s.Records.Items[:s.Count] {
		if found, ok := s.Find(record.ID); record.Removed == Never && (!ok || int(found) != slot) {
			return fmt.Errorf("id %d does not lead to its slot %d", record.ID, slot)
		}
	}
	return nil
}

// CheckVectors verifies that each row can be scored, and has the right padding and scale.
func (s *Store) CheckVectors(budget parallel.Budget) error {
	return budget.For(s.Count, s.Grain(), func(_, start, end int) error {
		var buffer Buffer
		for slot := uint32(start); slot < uint32(end); slot++ {
			row := s.Values(slot, &buffer)
			scale, err := s.Metric.check(row)
			if err != nil {
				return fmt.Errorf("slot %d %w", slot, err)
			}
			// A file may come from another architecture or version, whose sums round otherwise.
			wrongScale := s.Metric != L2 && !(s.Scales.Items[slot] >= scale*0.99999 && s.Scales.Items[slot]*0.99999 <= scale)
			if wrongScale || slices.ContainsFunc(row[s.Dim:], func(x float32) bool { return x != 0 }) {
				return fmt.Errorf("slot %d has the wrong scale or padding", slot)
			}
		}
		return nil
	})
}
