package store

// Vacancies follow removed slots back into use. A removed slot stays linked, so
// that walks pass through it, until enough have gathered to repay a sweep over
// all slots. They are then condemned, the sweep unlinks them, and they are free.
type Vacancies struct {
	Condemned uint64 // slots removed up to this version are being unlinked, or have been
	Freed     uint64 // slots removed up to this version have been unlinked
	FreedAt   uint64 // readers of versions before this one may still be passing through those
	Cursor    int    // where the sweep has got to
	Owed      int    // how many slots the removals so far have paid to sweep
	Free      int    // how many slots are free
	NextFree  int    // no slot below this one is free
}

const (
	// A sweep starts when the removed slots are this fraction of the live ones.
	sweepDivisor = 16
	// Each removal pays for this many slots of a sweep, so that no call has to do it all.
	sweepPace = 2 * sweepDivisor
)

// Sweeping reports whether a sweep is under way.
func (s *Store) Sweeping() bool { return s.Condemned > s.Freed }

// Linked is how many slots a walk can meet.
func (s *Store) Linked() int { return s.Count - s.Free }

// SweepIsDue reports whether a sweep should start.
func (s *Store) SweepIsDue() bool {
	if s.Sweeping() || s.Live <= 0 {
		return false
	}
	isPaidTwiceOver := s.Owed > 2*(s.Live+sweepPace)
	return s.excessTombstones() > 0 || isPaidTwiceOver
}

// excessTombstones is how many more removed slots are still linked than may gather without a sweep.
func (s *Store) excessTombstones() int {
	tombstones := s.Linked() - s.Live
	return tombstones - s.Live/sweepDivisor
}

// Hinder records that removed slots made walks score so many more rows. That pays for
// sweeping too, or the old vectors of an id that is replaced again and again would pile up.
func (s *Store) Hinder(rows int) { s.Owed += rows }

// Condemn starts a sweep for the slots removed so far.
func (s *Store) Condemn() {
	s.Condemned = s.Version
	s.Cursor = 0
	s.Owed = max(s.excessTombstones(), 1) * sweepPace
}

// IsCondemned reports whether a slot is being unlinked, or has been.
func (s *Store) IsCondemned(slot uint32) bool { return s.Records.Items[slot].Removed <= s.Condemned }

// IsFree reports whether nothing links to a slot any more.
func (s *Store) IsFree(slot uint32) bool { return s.Records.Items[slot].Removed <= s.Freed }

// EndSweep frees the condemned slots from the next version on.
func (s *Store) EndSweep() {
	s.Vacancies = Vacancies{Condemned: s.Condemned, Freed: s.Condemned, FreedAt: s.Version + 1}
	for slot := range uint32(s.Count) {
		if s.IsFree(slot) {
			s.Free++
		}
	}
}

// TakeSlots chooses slots for new vectors: first free ones, and then those from Count on. It takes
// no free slot while a reader of the oldest version may be passing through it.
// The free slots come from among, which is the store's own Vacancies or a copy of earlier ones.
func (s *Store) TakeSlots(slots []uint32, among *Vacancies, oldest uint64) {
	next := s.Count
	for i := range slots {
		if among.Free == 0 || oldest < among.FreedAt {
			slots[i] = uint32(next)
			next++
			continue
		}
		for s.Records.Items[among.NextFree].Removed > among.Freed {
			among.NextFree++
		}
		slots[i] = uint32(among.NextFree)
		among.NextFree++
		among.Free--
		if among != &s.Vacancies { // The store counts the slot as free too.
			s.Free--
		}
	}
}
