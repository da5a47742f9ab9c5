package lists

import (
	"math"

	"annpar/core/simd"
)

// Drift is what has happened to some lists since their model was trained.
type Drift struct {
	Trained   int     // how many vectors there were to train on
	Peak      int     // the most that the lists have held
	Added     int     // how many have been added,
	AddedFar  int     // and how many of those lay beyond the model's Reach
	Imbalance float64 // at first
}

// CountFor is the number of lists for so many vectors, if the user asked for some or for 0.
// It evens out the time to rank the centroids and to scan the lists.
func CountFor(vectors, asked int) int {
	const fewestAsked, fewest = 8, 64 // vectors for each list
	if asked > 0 {
		return max(min(asked, vectors/fewestAsked), 1)
	}
	return max(min(int(3*math.Sqrt(float64(vectors))), vectors/fewest, MaxLists), 1)
}

// BlockRowsFor is the default size of the blocks that lists grow by. Half of one lies empty in each list.
func BlockRowsFor(vectors, lists int) int {
	return min(simd.Padded(vectors/lists/8+1, simd.GroupRows), 1024)
}

// imbalance is how many times as long a vector's list is as the mean list.
func imbalance(pairs float64, vectors, lists int) float64 {
	return max(pairs*float64(lists)/(float64(vectors)*float64(vectors)+1), 1)
}

// UsualLength is the length of the list that a vector lies in, on average. A query probes one huge
// list, as of identical rows, once at most, so it counts for no more than twice the mean.
func (l *Lists) UsualLength(live int) float64 {
	return min(l.pairs/float64(live+1)+1, 2*float64(live)/float64(l.Model.ListCount))
}

// Settle records that the lists have been filled under a new model.
func (l *Lists) MarkTrained(trained, live int, sampleImbalance float64) {
	l.Trainings++
	l.Drift = Drift{Trained: trained, Peak: live, Imbalance: max(sampleImbalance, imbalance(l.pairs, live, l.Model.ListCount))}
}

// Outgrown reports whether so many vectors call for another number of lists, or for centroids from a much larger sample.
func (l *Lists) Outgrown(live, asked int) bool {
	lists, wanted := l.Model.ListCount, CountFor(live, asked)
	return wanted >= 2*lists || wanted == asked && lists < asked ||
		live >= 4*l.Trained && l.Trained < samplesPerList*lists ||
		live < l.Peak/4 && l.Peak >= l.Trained/2 && 2*wanted <= lists
}

// Drifted reports whether the new vectors have crowded into few lists, or lie far from the centroids.
// It waits for enough of them to repay a training, since some data never stops drifting.
func (l *Lists) Drifted(live int) bool {
	const fewest = 256
	if l.crowded(live) { // This mostly takes only a partial training.
		return l.Added >= max(live/16, fewest)
	}
	return l.Added >= max(live/4, fewest) && l.AddedFar-l.Added/5 > max(live/10, fewest/2)
}

// crowded reports whether a vector's list has become much longer than the mean list.
// Lists that still await most of their sample fill unevenly, and are judged by the length that they were made for.
func (l *Lists) crowded(live int) bool {
	size := live
	if l.awaitsItsSample() {
		size = l.Trained
	}
	tolerated := 2.0
	if l.AddedFar > l.Added/2 { // Far vectors have coarse codes, so their lists cost more than their length shows.
		tolerated = 1.15
	}
	return live >= 8*l.Model.ListCount && imbalance(l.pairs, size, l.Model.ListCount) > tolerated*l.Imbalance
}

// HasRoomFor reports whether the pool could hold new lists for so many vectors, beside these if they share it.
func (l *Lists) HasRoomFor(vectors, lists int) bool {
	usage := l.backend.Usage()
	if l.OnCPU() {
		usage.Used = 0
	}
	needed := int64(l.blockUnits(vectors+lists*simd.GroupRows*3/2)) * UnitBytes
	if !l.OnCPU() {
		needed += 3 * 4 * int64(lists+1) * int64(l.Model.Width) // a device keeps its model there too
	}
	return usage.Capacity == 0 || usage.Used+needed < usage.Capacity-usage.Capacity/spareDivisor
}
