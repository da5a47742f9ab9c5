package store

import (
	"fmt"
	"slices"

	"annpar/core/parallel"
)

// CheckRecords verifies the versions in the records, the counts of slots, and the state of the sweep.
func (s *Store) CheckRecords() error {
	live, free := 0, 0
	for slot, record := range s.Records.Items[:s.Count] {
		if !record.isPossibleAt(s.Version) {
			return fmt.Errorf("slot %d has writes out of order", slot)
		}
		switch {
		case record.Removed == Never:
			live++
		case s.IsFree(uint32(slot)):
			if slot < s.NextFree {
				return fmt.Errorf("free slot %d would never be reused", slot)
			}
			free++
		}
	}
	if live != s.Live || free != s.Free {
		return fmt.Errorf("%d slots are live and %d free, but the counts say %d and %d", live, free, s.Live, s.Free)
	}
	if !s.hasPossibleSweep() {
		return fmt.Errorf("the sweep's state %+v is impossible at write %d", s.Vacancies, s.Version)
	}
	return nil
}

// isPossibleAt reports whether the vector was added before it was removed, and neither happened after a version.
func (r Record) isPossibleAt(version uint64) bool {
	if r.Removed == Never {
		return r.Added <= version
	}
	return r.Added < r.Removed && r.Removed <= version
}

func (s *Store) hasPossibleSweep() bool {
	versionsInOrder := s.Freed <= s.Condemned && s.Condemned <= s.Version && s.FreedAt <= s.Version
	versionCanRise := s.Version <= Never/2
	slotsInRange := min(s.Cursor, s.NextFree) >= 0 && max(s.Cursor, s.NextFree) <= s.Count
	cursorFits := s.Cursor == 0 || s.Sweeping()
	return versionsInOrder && versionCanRise && slotsInRange && cursorFits && s.Owed >= 0
}

// CheckIDs verifies that each id leads to its slot.
func (s *Store) CheckIDs() error {
	for slot, record := range s.Records.Items[:s.Count] {
		if record.Removed != Never {
			continue
		}
		found, ok := s.Find(record.ID)
		if !ok || int(found) != slot {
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
			wrongScale := s.Metric != L2 && !nearlyEqual(s.Scales.Items[slot], scale)
			wrongPadding := slices.ContainsFunc(row[s.Dim:], func(x float32) bool { return x != 0 })
			if wrongScale || wrongPadding {
				return fmt.Errorf("slot %d has the wrong scale or padding", slot)
			}
		}
		return nil
	})
}

// nearlyEqual compares two scales. A file may come from another architecture or release, whose sums round otherwise.
func nearlyEqual(a, b float32) bool {
	const leastRatio = 0.99999
	return a >= b*leastRatio && a*leastRatio <= b
}
