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
}

// Mark adds a slot to the set, and reports whether it is new.
func (v *Visited) Mark(slot uint32) bool {
	word := &v.Words[slot/64]
	bit := uint64(1) << (slot % 64)
	if *word&bit != 0 {
		return false
	}
	*word |= bit
	return true
}

// Gather marks the new slots in the given lists of links, writes them to fresh
// and returns their number. fresh needs room for every link of those lists, and LinkAlignment more.
func (v *Visited) Gather(links []uint32, width int, lists, fresh []uint32) int {
	if len(lists) == 0 {
		return 0
	}
	// The assembly checks no bounds, so these two lines do.
	_ = v.Words[v.Limit/64]
	_ = fresh[len(lists)*width+LinkAlignment-1]
	return active.gather(&links[0], width, &lists[0], len(lists), &v.Words[0], v.Limit, &fresh[0])
}

// GatherInCommon is Gather for a set that other threads are marking too. Each slot goes to one of them.
func (v *Visited) GatherInCommon(links []uint32, width int, lists, fresh []uint32) (kept int) {
	// The first pass only reads the set, which is cheap. Both passes write every slot
	// and count only the new ones, so neither branches on the data.
	found := 0
	for _, list := range lists {
		row := links[int(list)*width:][:width]
		for i := range row {
			slot := min(atomic.LoadUint32(&row[i]), v.Limit)
			fresh[found] = slot
			word := atomic.LoadUint64(&v.Words[slot/64])
			found += oneIfClear(word, slot)
		}
	}
	for _, slot := range fresh[:found] {
		fresh[kept] = slot
		before := atomic.OrUint64(&v.Words[slot/64], 1<<(slot%64))
		kept += oneIfClear(before, slot)
	}
	return kept
}

// oneIfClear is 1 if a slot's bit is clear in its word, and 0 if it is set.
func oneIfClear(word uint64, slot uint32) int { return int((^word >> (slot % 64)) & 1) }

func gatherPortable(links *uint32, width int, lists *uint32, count int, visited *uint64, limit uint32, fresh *uint32) int {
	set := Visited{Words: unsafe.Slice(visited, limit/64+1)}
	found := 0
	for _, list := range unsafe.Slice(lists, count) {
		for i := range width {
			link := at(links, int(list)*width+i)
			slot := min(atomic.LoadUint32(link), limit)
			isNew := set.Mark(slot)
			if isNew {
				*at(fresh, found) = slot
				found++
			}
		}
	}
	return found
}
