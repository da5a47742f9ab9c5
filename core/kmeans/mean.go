// Package kmeans has the update step of Lloyd's algorithm, which moves a centroid
// to the mean of its cluster.
//
// The assignment step is the caller's, since each kind of point has a fast way of its own:
// a sweep along a line, a kernel for points in the plane, or a device for whole vectors.
package kmeans

// A Mean sums the points of one cluster. It sums in float64 and in the order
// of the calls, so the same points give the same centroid on every machine.
type Mean[T float32 | float64] struct {
	sums  []float64
	count int
}

// NewMean makes the mean of an empty cluster. It ignores a point's columns past dim.
func NewMean[T float32 | float64](dim int) Mean[T] {
	return Mean[T]{sums: make([]float64, dim)}
}

// Add takes in factor·point.
func (m *Mean[T]) Add(point []T, factor T) {
	sums := m.sums
	for column, x := range point[:len(sums)] {
		// The conversion to T keeps the compiler from fusing the product with the sum.
		sums[column] += float64(T(x * factor))
	}
	m.count++
}

// AddCopies takes in the same point count times.
func (m *Mean[T]) AddCopies(point []T, count int) {
	for column, x := range point[:len(m.sums)] {
		m.sums[column] += float64(float64(count) * float64(x))
	}
	m.count += count
}

// MoveCentroid writes the mean to centroid, and empties the cluster for the next round.
// The centroid of an empty cluster stays where it is.
func (m *Mean[T]) MoveCentroid(centroid []T) {
	if m.count == 0 {
		return
	}
	for column, sum := range m.sums {
		centroid[column] = T(sum / float64(m.count))
	}
	clear(m.sums)
	m.count = 0
}
