package lists

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/simd"
	"annpar/core/store"
)

// A centroid is the mean of some vectors, at times of only one or two, and it outlasts their
// removal. So the lists note what they lose, and a file gets no centroid that stands for that.

const (
	// So many of a list's vectors show where it lies.
	judgedMembers = 64
	// The mean of n vectors lies about 1/n of their variance from the middle of their kind.
	// A centroid is safe if it lies as near to the live vectors' mean as a mean of this many would,
	safeMembers = 8
	// and if no removed vector lay nearer to it than this share of their variance.
	safeDistance = 1.0 / 16
)

// A loss is what has been removed from a list since its centroid was trained.
type loss struct {
	happened bool
	nearest  float64 // the least squared distance of a removed vector from the centroid
}

// NoteLoss records that a slot's vector is being removed.
func (l *Lists) NoteLoss(v *store.Vectors, slot uint32) {
	list := l.Assignments.Items[slot]
	length, _ := simd.Subtract(v.Row(slot), l.Model.Centroid(list), v.Factor(slot), l.residual.Sized(v.Width()))
	l.losses[list].note(length * length)
}

// note adds a vector at a squared distance from the centroid.
func (lost *loss) note(distance float64) {
	if !lost.happened || distance < lost.nearest {
		*lost = loss{happened: true, nearest: distance}
	}
}

// InheritLosses takes over what earlier lists under the same model have noted.
func (l *Lists) InheritLosses(earlier *Lists) { copy(l.losses, earlier.losses) }

// AssumeLosses is for lists whose losses were not noted. It assumes the worst, unless the counts show that nothing was removed.
func (l *Lists) AssumeLosses(live int) {
	mayHaveLost := live < l.Peak || live < l.Added || !l.awaitsItsSample() && live != l.Trained+l.Added
	for list := range l.losses {
		l.losses[list] = loss{happened: mayHaveLost}
	}
}

// awaitsItsSample reports whether the lists were trained on more vectors than they have ever held.
func (l *Lists) awaitsItsSample() bool { return l.Peak < l.Trained }

// Scrubbed returns the lists as a file is to hold them. They are on no device, and must be released.
// A centroid that stands for removed vectors moves to the mean of the live ones, or goes if there are none.
// live are the visible slots of the store.
func (l *Lists) Scrubbed(s *store.Store, live []uint32) (Lists, error) {
	var members arena.Array[uint32]
	defer members.Release()
	if err := members.Reserve(len(live)); err != nil {
		return Lists{}, err
	}
	ends := make([]int, len(l.chains))
	sortByList(live, func(i int) uint32 { return l.Assignments.Items[live[i]] }, ends, members.Items)

	saved := NewLists(l.Model.Share(), l.BlockRows, l.Counts)
	saved.Drift = l.Drift
	err := saved.Model.Centroids.Detach()
	if err == nil {
		err = saved.Assignments.Reserve(s.Count) // Removed slots stay 0: even their lists would say where they lay.
	}
	if err != nil {
		saved.Release()
		return Lists{}, err
	}
	numbers := l.keepCentroids(saved.Model, &s.Vectors, members.Items, ends)
	for _, slot := range live {
		saved.Assignments.Items[slot] = numbers[l.Assignments.Items[slot]]
	}
	return saved, nil
}

// keepCentroids writes the centroids that a file may hold to a model, and returns each list's number there.
func (l *Lists) keepCentroids(saved *Model, v *store.Vectors, members []uint32, ends []int) (numbers []uint32) {
	anyLoss := slices.ContainsFunc(l.losses, func(lost loss) bool { return lost.happened })
	// A stray may have been trained into any centroid.
	lostStray := l.losses[l.Model.Outliers()].happened

	numbers = make([]uint32, len(l.chains))
	kept := uint32(0)
	for list := range l.Model.Outliers() {
		own, lost := run(members, ends, int(list)), l.losses[list]
		// A list that was empty all along may share its centroid with one that held the vector.
		if len(own) == 0 && (lost.happened || anyLoss && !l.awaitsItsSample()) {
			continue
		}
		centroid := saved.Centroid(kept)
		copy(centroid, l.Model.Centroid(list))
		if len(own) > 0 && (lost.happened || lostStray) && lost.showsIn(centroid, v, own) {
			moveToMean(centroid, v, own)
		}
		numbers[list] = kept
		kept++
	}
	if kept == 0 { // A model needs one list.
		clear(saved.Centroid(0))
		kept = 1
	}
	saved.ListCount = int(kept)
	numbers[l.Model.Outliers()] = saved.Outliers()
	return numbers
}

// showsIn reports whether a centroid tells more of the removed vectors than its live members account for.
func (lost loss) showsIn(centroid []float32, v *store.Vectors, members []uint32) bool {
	residual, sum := make([]float32, len(centroid)), make([]float32, len(centroid))
	n := min(len(members), judgedMembers)
	var squares, sumLength float64
	for i := range n {
		slot := members[i*len(members)/n]
		length, _ := simd.Subtract(v.Row(slot), centroid, v.Factor(slot), residual)
		squares += length * length
		sumLength, _ = simd.Subtract(sum, residual, 1, sum)
	}
	drift := sumLength * sumLength / float64(n*n) // the squared distance from the centroid to the members' mean
	variance := squares/float64(n) - drift
	return drift > variance/safeMembers || lost.happened && lost.nearest <= variance*safeDistance
}

// moveToMean sets a centroid to the mean of some vectors.
func moveToMean(centroid []float32, v *store.Vectors, members []uint32) {
	sums := make([]float64, v.Dim)
	for _, slot := range members {
		factor := v.Factor(slot)
		for column, x := range v.Row(slot)[:v.Dim] {
			sums[column] += float64(float32(x * factor))
		}
	}
	for column, sum := range sums {
		centroid[column] = float32(sum / float64(len(members)))
	}
}
