package lists

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

// Restore verifies centroids, codewords and assignments that were read from a file, and finishes their model.
// The file may hold anything, so each comparison of floats is written to fail for NaN.
func (l *Lists) Restore(s *store.Store, product bool, codewords simd.Words) error {
	m := l.Model
	if product {
		m.Coder = quant.NewProductCoder(s.Width(), codewords)
	} else {
		m.Coder = quant.NewByteCoder(s.Width())
	}
	if !arePossible(codewords) || !l.hasPossibleCounts() {
		return errors.New("the model of the lists is impossible")
	}
	for list := range uint32(m.ListCount) {
		centroid := m.Centroid(list)
		isScorable := simd.Dot(centroid, centroid) <= math.MaxFloat32/4
		if !isScorable {
			return fmt.Errorf("centroid %d cannot be scored", list)
		}
	}
	for slot, list := range l.Assignments.Items[:s.Count] {
		if s.Visible(uint32(slot)) && !m.usesList(list) {
			return fmt.Errorf("slot %d lies in no list", slot)
		}
	}
	if err := m.growCentroids(); err != nil {
		return err
	}
	return m.finish()
}

func arePossible(codewords simd.Words) bool {
	const farthest = 1 << 10 // A rotated residual has a mean square of 1.
	for _, x := range slices.Concat(codewords.X[:], codewords.Y[:]) {
		isNear := -farthest <= x && x <= farthest
		if !isNear {
			return false
		}
	}
	return true
}

func (l *Lists) hasPossibleCounts() bool {
	least := min(l.Trained, l.Peak, l.Added, l.AddedFar, l.Trainings)
	return least >= 0 && l.Model.Reach >= 0 && l.Imbalance >= 1
}

// usesList reports whether a vector may lie in the list with a number.
func (m *Model) usesList(list uint32) bool {
	if list == m.Outliers() {
		return m.isInnerProduct()
	}
	return list < m.Outliers()
}
