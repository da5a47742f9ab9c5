package lists

import (
	"slices"

	"annpar/core/kmeans"
	"annpar/core/simd"
	"annpar/core/store"
)

// A centroid is the mean of some vectors, at times of only one or two, and it outlasts their removal. A file must not
// give a removed vector away. So the lists note what they lose, and a centroid that stands for that is scrubbed.

const (
	// So many of a list's vectors show where it lies.
	judgedMembers = 64
	// The mean of n vectors lies about 1/n of their variance from the middle of their kind.
	// A centroid is safe only if it lies as near to the live vectors' mean as a mean of this many would.
	safeMembers = 8
	// It is also unsafe if a removed vector lay nearer to it than this share of their variance.
	safeDistance = 1.0 / 16
)

// A loss is what has left a list since its centroid was trained.
type loss struct {
	happened bool
	nearest  float64 // the least squared distance of such a vector from the centroid
}

// note adds a vector at a squared distance from the centroid.
func (lost *loss) note(distance float64) {
	if !lost.happened || distance < lost.nearest {
		*lost = loss{happened: true, nearest: distance}
	}
}

// squaredDistance is that of a slot's vector from a centroid. It writes the difference to residual.
func squaredDistance(v *store.Vectors, slot uint32, centroid, residual []float32) float64 {
	length, _ := simd.Subtract(v.Row(slot), centroid, v.Factor(slot), residual)
	return length * length
}

// NoteLoss records that a slot's vector is being removed.
func (l *Lists) NoteLoss(v *store.Vectors, slot uint32) {
	list := l.Assignments.Items[slot]
	distance := squaredDistance(v, slot, l.Model.Centroid(list), l.residual.Sized(v.Width()))
	l.losses[list].note(distance)
}

// InheritLosses takes over what earlier lists under the same model have noted.
func (l *Lists) InheritLosses(earlier *Lists) { copy(l.losses, earlier.losses) }

// AssumeLosses is for lists whose losses were not noted. It assumes the worst, unless the counts show that nothing was removed.
func (l *Lists) AssumeLosses(live int) {
	hasShrunk := live < l.Peak || live < l.Added
	countsDisagree := !l.awaitsItsSample() && live != l.Trained+l.Added
	for list := range l.losses {
		l.losses[list] = loss{happened: hasShrunk || countsDisagree}
	}
}

// Scrubbed returns the lists as a file is to hold them. They are on no device, and the caller must release them.
// A centroid that stands for removed vectors moves to the mean of the live ones, or goes if there are none.
// live are the visible slots of the store.
func (l *Lists) Scrubbed(s *store.Store, live []uint32) (Lists, error) {
	saved := NewLists(l.Model.Share(), l.BlockRows, l.Counts)
	saved.Drift = l.Drift
	if err := l.scrubInto(&saved, s, live); err != nil {
		saved.Release()
		return Lists{}, err
	}
	return saved, nil
}

func (l *Lists) scrubInto(saved *Lists, s *store.Store, live []uint32) error {
	members, err := l.membersAmong(live)
	if err != nil {
		return err
	}
	defer members.release()
	if err := saved.Model.Centroids.Detach(); err != nil {
		return err
	}
	// The assignments of removed slots stay 0, since even their lists would say where they lay.
	if err := saved.Assignments.Reserve(s.Count); err != nil {
		return err
	}
	renumbered := l.keepCentroids(saved.Model, &s.Vectors, members)
	for _, slot := range live {
		saved.Assignments.Items[slot] = renumbered[l.Assignments.Items[slot]]
	}
	return nil
}

// keepCentroids writes the centroids that a file may hold to a model, and returns each list's number there.
func (l *Lists) keepCentroids(saved *Model, v *store.Vectors, members *membership) (renumbered []uint32) {
	anyLoss := slices.ContainsFunc(l.losses, func(lost loss) bool { return lost.happened })
	// A list that was empty all along may share its centroid with one that held a removed vector.
	dropsEveryEmptyList := anyLoss && !l.awaitsItsSample()
	lostOutliers := l.losses[l.Model.Outliers()].happened

	renumbered = make([]uint32, len(l.chains))
	kept := uint32(0)
	for list := range uint32(l.Model.ListCount) {
		own := members.of(list)
		lost := l.losses[list]
		if len(own) == 0 && (lost.happened || dropsEveryEmptyList) {
			continue
		}
		centroid := saved.Centroid(kept)
		copy(centroid, l.Model.Centroid(list))
		if len(own) > 0 {
			lost.scrub(centroid, v, own, lostOutliers)
		}
		renumbered[list] = kept
		kept++
	}
	if kept == 0 { // A model needs one list.
		clear(saved.Centroid(0))
		kept = 1
	}
	saved.ListCount = int(kept)
	renumbered[l.Model.Outliers()] = saved.Outliers()
	return renumbered
}

// scrub moves a list's centroid to the mean of its members, if it stands for vectors that have left.
// A lost outlier may have been trained into any centroid, so it counts for every list.
func (lost loss) scrub(centroid []float32, v *store.Vectors, members []uint32, lostOutliers bool) {
	mayShow := lost.happened || lostOutliers
	if mayShow && lost.showsIn(centroid, v, members) {
		moveToMean(centroid, v, members, new(kmeans.NewMean[float32](v.Dim)))
	}
}

// showsIn reports whether a centroid tells more of the lost vectors than its members account for.
func (lost loss) showsIn(centroid []float32, v *store.Vectors, members []uint32) bool {
	residual := make([]float32, len(centroid))
	negatedSum := make([]float32, len(centroid)) // of the residuals; only its length matters
	n := min(len(members), judgedMembers)
	var squares, sumLength float64
	for i := range n {
		squares += squaredDistance(v, members[i*len(members)/n], centroid, residual)
		sumLength, _ = simd.Subtract(negatedSum, residual, 1, negatedSum)
	}
	offset := sumLength * sumLength / float64(n*n) // the squared distance from the centroid to the members' mean
	variance := squares/float64(n) - offset
	isOffCentre := offset > variance/safeMembers
	isNearLost := lost.happened && lost.nearest <= variance*safeDistance
	return isOffCentre || isNearLost
}
