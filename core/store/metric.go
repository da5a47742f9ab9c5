package store

import (
	"fmt"
	"math"

	"annpar/core/simd"
)

// A Metric is a way to compare vectors.
type Metric int32

const (
	L2 Metric = iota
	Cosine
	InnerProduct
)

// MetricNames are indexed by Metric.
var MetricNames = []string{"l2", "cosine", "ip"}

// Cosine is scored as the squared distance between unit vectors. Unlike
// 1 − cosine, that keeps its precision when the angle is tiny.
var measures = [...]simd.Measure{L2: simd.L2, Cosine: simd.ScaledL2, InnerProduct: simd.NegDot}

// sameDirection is the cosine score that rounding alone can give to two vectors with no angle between them.
const sameDirection = 0x1p-44

// Distance turns a score, by which neighbours are ranked, into what users see.
func (m Metric) Distance(score float32) float32 {
	switch m {
	case Cosine:
		if score <= sameDirection {
			return 0
		}
		return min(score/2, 2)
	case InnerProduct:
		return 1 + score
	}
	return score
}

// IsWithin reports whether a vector with a score lies at a distance of at most radius. It goes by
// the distance that users see, unless rounding has taken most of the dot product from that.
func (m Metric) IsWithin(score float32, radius float64) bool {
	if m.blursDotProducts(radius) {
		return float64(score) <= radius-1
	}
	return float64(m.Distance(score)) <= radius
}

// blursDotProducts reports whether a distance is so near to 1 that its float32 keeps under 16 bits of a dot product.
func (m Metric) blursDotProducts(distance float64) bool {
	return m == InnerProduct && math.Abs(distance-1) < 0x1p-8
}

// Bound is the highest score that a vector within a distance can have, however its score and its distance were rounded.
func (m Metric) Bound(distance float64) float32 {
	switch {
	case m == Cosine && distance >= 2:
		return Unbounded
	case m == Cosine:
		distance = max(2*distance, sameDirection)
	case m.blursDotProducts(distance):
		distance--
	case m == InnerProduct:
		const float32Epsilon = 0x1p-23
		magnitude := min(max(math.Abs(distance), 1), math.MaxFloat32)
		distance += magnitude*float32Epsilon - 1
	}
	return math.Nextafter32(float32(distance+underflowError), Unbounded)
}

const (
	// Two vectors within this squared length have a finite distance.
	maxSquaredLength = math.MaxFloat32 / 4.01
	// Below this, a float32 sum of squares may have lost terms to underflow.
	minSquaredLength = 1e-30
)

// check refuses a padded vector that cannot be scored, and returns 1 / its length.
func (m Metric) check(vector []float32) (scale float32, err error) {
	squared := float64(simd.Dot(vector, vector))
	isOrdinary := squared >= minSquaredLength && squared <= maxSquaredLength // false for NaN
	if !isOrdinary {
		// A slow sum in float64 finds the bad value, or the true length.
		squared = 0
		for column, x := range vector {
			if math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) {
				return 0, fmt.Errorf("has %v in column %d; expected a finite float32", x, column)
			}
			squared += float64(x) * float64(x)
		}
		if squared > maxSquaredLength {
			return 0, fmt.Errorf("has length %.3g, so its squared distances overflow float32; expected at most %.2g",
				math.Sqrt(squared), math.Sqrt(maxSquaredLength))
		}
	}
	inverse := 1 / math.Sqrt(squared)
	if inverse > math.MaxFloat32 && m == Cosine {
		return 0, fmt.Errorf("has zero length, or next to none, so its cosine is undefined")
	}
	return float32(min(inverse, math.MaxFloat32)), nil
}

// PrepareQuery checks a query and writes it to padded in the form that is scored.
func (m Metric) PrepareQuery(padded, query []float32) error {
	copied := copy(padded, query)
	clear(padded[copied:])
	scale, err := m.check(padded)
	if m == Cosine {
		simd.Scale(padded, scale, padded)
	}
	return err
}
