package store

// Vacancies follow removed slots back into use. A removed slot stays linked, so
// that walks pass through it, until enough have gathered to repay a sweep over
// all slots. They are then condemned, the sweep unlinks them, and they are free.
type Vacancies struct {
	Condemned uint64 // slots removed by this write are being unlinked, or have been
	Freed     uint64 // slots removed by this write have been
	FreedAt   uint64 // readers from before this write may still be passing through them
	Cursor    int    // where the sweep has got to
	Owed      int    // how many slots the removals so far have paid to sweep
	Free      int    // how many slots are free,
	NextFree  int    // none of them below this one
}

const (
	// A sweep starts when the removed slots are this fraction of the live ones,
	sweepDivisor = 16
	// and each removal pays for this many slots of it, so that no call has to do it all.
	sweepPace = 2 * sweepDivisor
)

// Sweeping reports whether a sweep is under way.
func (s *Store) Sweeping() bool { return s.Condemned > s.Freed }

// Linked is how many slots a walk can meet.
func (s *Store) Linked() int { return s.Count - s.Free }

// SweepIsDue reports whether a sweep should start.
func (s *Store) SweepIsDue() bool {
	return !s.Sweeping() && s.Live > 0 && (s.Linked()-s.Live > s.Live/sweepDivisor || s.Owed > 2*(s.Live+sweepPace))
}

// Hinder records that removed slots made walks score so many more rows. That pays for
// sweeping too, or the versions of an id that is replaced again and again would pile up.
func (s *Store) Hinder(rows int) { s.Owed += rows }

// Condemn starts a sweep for the slots removed so far.
func (s *Store) Condemn() {
	s.Condemned, s.Cursor = s.Version, 0
	s.Owed = max(sweepPace, (s.Linked()-s.Live-s.Live/sweepDivisor)*sweepPace)
}

// IsCondemned reports whether a slot is being unlinked, or has been.
func (s *Store) IsCondemned(slot uint32) bool { return s.Records.Items[slot].Removed <= s.Condemned }

// IsFree reports whether nothing links to a slot any more.
func (s *Store) IsFree(slot uint32) bool { return s.Records.Items[slot].Removed <= s.Freed }

// EndSweep frees the condemned slots as of the next write.
func (s *Store) EndSweep() {
	s.Vacancies = Vacancies{Condemned: s.Condemned, Freed: s.Condemned, FreedAt: s.Version + 1}
	for slot := range uint32(s.Count) {
		if s.IsFree(slot) {
			s.Free++
		}
	}
}

// TakeSlots chooses slots for new vectors: free ones, if no reader back to the oldest write can be in them, and
// then those from Count on. The free ones are from among the store's own Vacancies, or from a copy of earlier ones.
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
		if among != &s.Vacancies {
			s.Free--
		}
	}
}
