package lists

import (
	"math"

	"annpar/core/simd"
)

// CountFor is the number of lists for so many vectors, if the user asked for some number or for 0.
// The default evens out the time to rank the centroids and the time to scan the lists.
func CountFor(vectors, asked int) int {
	// These are the least mean lengths of a list.
	const shortestIfAsked, shortest = 8, 64
	if asked > 0 {
		return max(min(asked, vectors/shortestIfAsked), 1)
	}
	balanced := int(3 * math.Sqrt(float64(vectors)))
	return max(min(balanced, vectors/shortest, MaxLists), 1)
}

// BlockRowsFor is the default size of the blocks that lists grow by.
// It is a small part of the mean list, since half a block lies empty in each.
func BlockRowsFor(vectors, lists int) int {
	const blocksPerList, largest = 8, 1024
	return min(simd.Padded(vectors/lists/blocksPerList+1, simd.GroupRows), largest)
}

// UsualLength is the length of the list that a vector lies in, on average. A query probes one huge
// list, as of identical rows, once at most, so it counts for no more than twice the mean.
func (l *Lists) UsualLength(live int) float64 {
	return min(l.pairs/float64(live+1)+1, 2*float64(live)/float64(l.Model.ListCount))
}

// HasRoomFor reports whether the pool could hold new lists for so many vectors.
func (l *Lists) HasRoomFor(vectors, lists int) bool {
	usage := l.backend.Usage()
	if usage.Capacity == 0 {
		return true
	}
	const wastePerList = simd.GroupRows * 3 / 2 // in entries, for a header and a last group that is not full
	needed := int64(l.blockUnits(vectors+lists*wastePerList)) * UnitBytes
	// On the CPU new lists get a pool of their own. On a GPU they share one with these lists, and with their model.
	if !l.OnCPU() {
		const centroidCopies = 3
		modelBytes := centroidCopies * floatBytes * int64(lists+1) * int64(l.Model.Width)
		needed += usage.Used + modelBytes
	}
	return needed < usage.Capacity-usage.Capacity/spareDivisor
}
