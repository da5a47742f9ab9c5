package simd

import (
	"sync/atomic"
	"unsafe"
)

// LinkAlignment divides the width of every link list.
const LinkAlignment = 8

// Visited is a set of slots, one bit each.
type Visited struct {
	Words []uint64
	// Limit is the first slot to ignore, and its own bit must be set. That hides
	// the padding of link lists, and vectors added after the search began.
	Limit uint32
	// Foreign has a bit for each value of (slot + slot/64) mod 64 that is left to other
	// workers. By slot mod 64 alone, a filter of every other row would leave half of them idle.
	Foreign uint64
}

// Owns reports whether a slot is not foreign.
func (v *Visited) Owns(slot uint32) bool { return v.Foreign>>((slot+slot/64)%64)&1 == 0 }

// Mark adds a slot to the set, and reports whether it is new and not foreign.
func (v *Visited) Mark(slot uint32) bool {
	word, bit := &v.Words[slot/64], uint64(1)<<(slot%64)
	if *word&bit != 0 || !v.Owns(slot) {
		return false
	}
	*word |= bit
	return true
}

// Gather marks the new slots in the given lists of links, writes them to fresh
// and returns their number. fresh needs room for every link of those lists.
func (v *Visited) Gather(links []uint32, width int, lists, fresh []uint32) int {
	if len(lists) == 0 {
		return 0
	}
	_, _ = v.Words[v.Limit/64], fresh[len(lists)*width-1]
	gather := active.gather
	if v.Foreign != 0 {
		gather = active.gatherOwn
	}
	return gather(&links[0], width, &lists[0], len(lists), &v.Words[0], uint64(v.Limit), v.Foreign, &fresh[0])
}

func gatherPortable(links *uint32, width int, lists *uint32, count int, visited *uint64, limit, foreign uint64, fresh *uint32) int {
	set := Visited{Words: unsafe.Slice(visited, limit/64+1), Foreign: foreign}
	found := 0
	for _, list := range unsafe.Slice(lists, count) {
		for i := range width {
			if slot := min(atomic.LoadUint32(at(links, int(list)*width+i)), uint32(limit)); set.Mark(slot) {
				*at(fresh, found) = slot
				found++
			}
		}
	}
	return found
}
