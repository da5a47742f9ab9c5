package quant

import (
	"math"
	"math/bits"

	"annpar/core/simd"
	"annpar/core/store"
)

// A Rotation spreads any vector evenly over its columns. Each pass flips signs at
// random and applies a Hadamard transform to the largest power of two of them that fits.
type Rotation struct {
	Span    int       // how many columns a pass works on
	Starts  [3]int    // the first column of each pass
	Factors []float32 // ±1/√Span, for each column of each pass
}

// NewRotation makes the rotation for padded vectors of a width.
func NewRotation(width int) Rotation {
	span := 1 << (bits.Len(uint(width)) - 1)
	r := Rotation{Span: span, Starts: [...]int{0, width - span, (width - span) / 2}}
	for i := range span * len(r.Starts) {
		sign := int(store.Mix(uint64(i)+1)&2) - 1
		r.Factors = append(r.Factors, float32(float64(sign)/math.Sqrt(float64(span))))
	}
	return r
}

// Apply rotates a padded vector in place.
func (r *Rotation) Apply(vector []float32) {
	for pass, start := range r.Starts {
		if pass == 2 && r.Span < len(vector) {
			// The first two passes may barely overlap, and so leave the halves uneven.
			simd.Fold(vector)
		}
		simd.Hadamard(vector[start:][:r.Span], r.Factors[pass*r.Span:])
	}
}
