package build

import (
	"math/bits"

	"annpar/core/store"
)

// A slotSet is a small hash set with linear probing. A cell holds a slot plus one, or 0 if it is empty.
type slotSet []uint32

// newSlotSet has room for some slots. Its length is a power of two, and it is at most half full.
func newSlotSet(most int) slotSet { return make(slotSet, 2<<bits.Len(uint(most))) }

// reset leaves one slot in the set.
func (s slotSet) reset(first uint32) {
	clear(s)
	s.add(first)
}

// add reports whether the slot is new.
func (s slotSet) add(slot uint32) bool {
	for place := uint32(store.Mix(uint64(slot))); ; place++ {
		cell := &s[place&uint32(len(s)-1)]
		switch *cell {
		case slot + 1:
			return false
		case 0:
			*cell = slot + 1
			return true
		}
	}
}
