package lists

import "annpar/core/store"

// A removed slot is hidden at once by its record. Once no search can see it, its entry is
// erased, and once no search can have read that entry, the slot is free for another vector.

// removals are the removed slots, in order.
type removals struct {
	buffer[removal]
	reused, erased int // how many have been
}

type removal struct {
	slot    uint32
	version uint64 // the one that removed it, and later the one that erased it
}

// ExpectRemovals makes sure that so many calls of Remove cannot fail.
func (l *Lists) ExpectRemovals(count int) error {
	if r := &l.removals; r.reused > len(r.items)/2 {
		r.items, r.erased, r.reused = r.items[:copy(r.items, r.items[r.reused:])], r.erased-r.reused, 0
	}
	return l.removals.reserve(count)
}

// Remove records that a write has removed a slot.
func (l *Lists) Remove(slot uint32, version uint64) {
	l.removals.items = append(l.removals.items, removal{slot, version})
}

// freeUnlisted makes the removed slots of a store free, from its write on.
func (l *Lists) freeUnlisted(s *store.Store) error {
	if err := l.ExpectRemovals(s.Count - s.Live); err != nil {
		return err
	}
	for slot := range uint32(s.Count) {
		if !s.Visible(slot) {
			l.Remove(slot, s.Version)
		}
	}
	l.removals.erased = len(l.removals.items)
	return nil
}

// Unerased is how many removed slots still have entries.
func (l *Lists) Unerased() int { return len(l.removals.items) - l.removals.erased }

// CanErase reports whether Erase has work, when no search is from before the oldest write.
func (l *Lists) CanErase(oldest uint64) bool {
	return l.Unerased() > 0 && l.removals.items[l.removals.erased].version <= oldest
}

// Erase erases a batch of entries in the write under way.
func (l *Lists) Erase(oldest, version uint64) error {
	for r := &l.removals; l.CanErase(oldest) && len(l.change.Published) < BatchRows(1); r.erased++ {
		gone := &r.items[r.erased]
		spot := l.places.Items[gone.slot].Spot
		l.change.Published = append(l.change.Published, Word{spot.Group, spot.Lane, None})
		l.delist(gone.slot)
		l.review(l.Assignments.Items[gone.slot])
		gone.version = version
	}
	return l.apply(nil, 1)
}

// FreeSlots calls use with each slot that is free, in the order in which Reuse takes them, while it returns true.
func (l *Lists) FreeSlots(oldest uint64, use func(slot uint32) bool) {
	for _, gone := range l.removals.items[l.removals.reused:l.removals.erased] {
		if gone.version > oldest || !use(gone.slot) {
			return
		}
	}
}

// Reuse takes some of the FreeSlots.
func (l *Lists) Reuse(count int) { l.removals.reused += count }
