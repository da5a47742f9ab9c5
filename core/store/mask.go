package store

import (
	"math/bits"

	"annpar/core/arena"
)

// A Mask is the visible slots that a filter allows, at one version: a sorted
// list if they are few, and else a bit for each slot. The zero Mask allows all.
type Mask struct {
	Active bool // false for the mask that allows all
	Count  int  // of the allowed slots
	list   arena.Array[uint32]
	words  arena.Array[uint64]
	// These are those of the store that the mask was made for.
	layout, version uint64
}

// Words has a bit for each slot up to and including the store's Count, or is nil for a list.
func (m *Mask) Words() []uint64 { return m.words.Items }

// Retain records that a copy of the mask was made, which must be released too.
func (m *Mask) Retain() {
	m.list.Retain()
	m.words.Retain()
}

// Release gives up the mask's share of the memory.
func (m *Mask) Release() {
	m.list.Release()
	m.words.Release()
}

// Matching is how many vectors a search may return.
func (s *Store) Matching(m *Mask) int {
	if m.Active {
		return m.Count
	}
	return s.Live
}

// Permits reports whether a search may return a slot. The mask must not be a list.
func (s *Store) Permits(m *Mask, slot uint32) bool {
	if m.Active {
		return m.words.Items[slot/64]>>(slot%64)&1 != 0
	}
	return s.Live == s.Count || s.Visible(slot)
}

// Extent is the number of places that Select goes through: those of a mask's list, or else the store's slots.
func (s *Store) Extent(m *Mask) int {
	if m.Active && m.words.Items == nil {
		return m.Count
	}
	return s.Count
}

// Select fills out with the permitted slots from place start on, as far as end. It returns them and the next place.
func (s *Store) Select(m *Mask, start, end int, out []uint32) (slots []uint32, next int) {
	n := 0
	switch {
	case !m.Active && s.Live == s.Count:
		n = min(len(out), end-start)
		for i := range out[:n] {
			out[i] = uint32(start + i)
		}
		start += n
	case !m.Active:
		for ; start < end && n < len(out); start++ {
			if s.Visible(uint32(start)) {
				out[n] = uint32(start)
				n++
			}
		}
	case m.words.Items == nil:
		n = copy(out, m.list.Items[start:end])
		start += n
	default:
		for ; start < end; start = nextWordStart(start) {
			// Each round takes the lowest bit that is set, and clears it.
			for word := m.words.Items[start/64] >> (start % 64); word != 0; word &= word - 1 {
				slot := start + bits.TrailingZeros64(word)
				if slot >= end || n == len(out) {
					return out[:n], slot
				}
				out[n] = uint32(slot)
				n++
			}
		}
	}
	return out[:n], start
}

// nextWordStart is the first slot of the word after a slot's own.
func nextWordStart(slot int) int { return (slot | 63) + 1 }
