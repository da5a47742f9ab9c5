package lists

import "annpar/core/store"

// A removed slot is hidden at once by its record in the store. Once no search can see it, its entry is
// erased. Once no search can have read that entry, the slot is free for another vector.
//
// In this file, oldest is the oldest version that a search may still be reading.

// removals are the removed slots, the oldest first. Those before reused hold other
// vectors by now, those from there to erased wait to be reused, and the rest still have entries.
type removals struct {
	buffer[removal]
	reused, erased int
}

type removal struct {
	slot    uint32
	version uint64 // the one that removed it, and later the one that erased it
}

// dropReused forgets the slots that hold other vectors by now.
func (r *removals) dropReused() {
	r.dropFirst(r.reused)
	r.erased -= r.reused
	r.reused = 0
}

// ExpectRemovals makes sure that so many calls of Remove cannot fail.
func (l *Lists) ExpectRemovals(count int) error {
	if l.removals.reused > len(l.removals.items)/2 {
		l.removals.dropReused()
	}
	return l.removals.reserve(count)
}

// Remove records that a version has removed a slot.
func (l *Lists) Remove(slot uint32, version uint64) {
	l.removals.items = append(l.removals.items, removal{slot, version})
}

// freeHoles makes the removed slots of a store free from its version on. They must have no entries.
func (l *Lists) freeHoles(s *store.Store) error {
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

// CanErase reports whether Erase has work.
func (l *Lists) CanErase(oldest uint64) bool {
	return l.Unerased() > 0 && l.removals.items[l.removals.erased].version <= oldest
}

// Erase erases a batch of the entries that no search can see. version is the one being written.
func (l *Lists) Erase(oldest, version uint64) error {
	for l.CanErase(oldest) && len(l.change.Published) < maxChangeRows {
		gone := &l.removals.items[l.removals.erased]
		spot := l.nodes.Items[gone.slot].Spot
		// A group begins with the slot of each lane.
		l.change.Published = append(l.change.Published, Word{Unit: spot.Group, Index: spot.Lane, Value: None})
		l.delist(gone.slot)
		l.queueIfUntidy(l.Assignments.Items[gone.slot])
		gone.version = version
		l.removals.erased++
	}
	return l.apply()
}

// FreeSlots calls use with each slot that is free, in the order in which Reuse takes them, while it returns true.
func (l *Lists) FreeSlots(oldest uint64, use func(slot uint32) bool) {
	for _, gone := range l.removals.items[l.removals.reused:l.removals.erased] {
		if gone.version > oldest || !use(gone.slot) {
			return
		}
	}
}

// Reuse takes the first few of the FreeSlots.
func (l *Lists) Reuse(count int) { l.removals.reused += count }
