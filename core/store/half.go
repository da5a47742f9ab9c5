package store

import (
	"errors"
	"fmt"

	"annpar/core/simd"
)

// float16 has few digits for values below 6e-5, and none below 3e-8. Under cosine, a row of such
// values loses its direction. Under l2 and ip it still lies at the origin, as far as ordinary
// rows can tell, so a few such rows do no harm. Many would tie with each other.

const (
	// halfError is the most that rounding moves a value too small for all the digits of float16.
	halfError = 0x1p-25
	// A row has lost its precision if rounding moves it by more than this share of its length.
	toleratedError = 0x1p-8
	// Up to one row in so many may lose its precision.
	rowsPerUnderflow = 32
)

var errHalfUnderflow = errors.New(`has values too small for float16, which loses their precision; scale the vectors up, or use dtype="float32"`)

// losesPrecision reports whether the store's element rounds away much of a vector.
func (v *Vectors) losesPrecision(vector []float32) bool {
	if v.Element != simd.Float16 {
		return false
	}
	// A vector whose squared length reaches this is safe, however its values round.
	safeSquare := float64(len(vector)) * halfError * halfError / (toleratedError * toleratedError)
	square := 0.0
	for _, x := range vector {
		square += float64(x) * float64(x)
		if square >= safeSquare {
			return false
		}
	}
	halves := make([]byte, len(vector)*v.Element.Size())
	rounded := make([]float32, len(vector))
	v.Element.Narrow(vector, halves)
	v.Element.Widen(halves, rounded)
	return L2.preciseScore(vector, rounded) > toleratedError*toleratedError*square
}

// tallyUnderflow counts the vectors that lose their precision, and refuses one if they are too many for the store's size.
func (v *Vectors) tallyUnderflow(vector []float32) error {
	if !v.losesPrecision(vector) {
		v.underflowDebt = max(v.underflowDebt-1, 0)
		return nil
	}
	otherRows := len(v.Rows.Items)/v.RowBytes() - 1
	if v.underflowDebt >= otherRows {
		return fmt.Errorf("%w (up to 1 row in %d may be so small)", errHalfUnderflow, rowsPerUnderflow)
	}
	v.underflowDebt += rowsPerUnderflow
	return nil
}
