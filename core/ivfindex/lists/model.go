package lists

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

// MaxLists is the most lists in an index.
const MaxLists = 1 << 20

// A Model is what training gives: the centroids, and how residuals are coded. It does not change once it is finished.
//
// After its ListCount lists comes one more, for outliers. Under inner product, a vector that is far from every centroid
// is a likely answer that no centroid speaks for, so every search scans these. Under other metrics that list is empty.
type Model struct {
	Metric    store.Metric
	ListCount int
	quant.Coder
	Centroids arena.Array[float32] // padded rows; that of the outliers is the middle of the others
	Rotated   arena.Array[float32] // the centroids after the rotation, for product codes
	Lengths   arena.Array[float32] // of the centroids
	// Reach is the squared distance from its centroid within which nine vectors in ten lie.
	Reach float32

	// coded has the centroids as entries of a list around their middle, so that one scan ranks them.
	coded arena.Array[byte]
}

// An outlier's squared distance from its nearest centroid is over so many times the Reach.
const outlierReaches = 4

// Arrays lists the memory held.
func (m *Model) Arrays() []arena.Shared {
	return []arena.Shared{&m.Centroids, &m.Rotated, &m.Lengths, &m.coded}
}

// Release frees the model.
func (m *Model) Release() { arena.ReleaseAll(m.Arrays()) }

// Share returns a second model on the same memory, which must be released too.
func (m *Model) Share() *Model {
	second := *m
	arena.RetainAll(second.Arrays())
	return &second
}

// adopted is the model in a forked child.
func (m *Model) adopted() *Model {
	child := *m
	for _, array := range child.Arrays() {
		array.Adopt()
	}
	return &child
}

// HasProductCodes reports whether the entries have 4-bit product codes. If not, the lists are flat, with a byte for each value.
func (m *Model) HasProductCodes() bool { return m.Coding == simd.Nibbles }

func (m *Model) isInnerProduct() bool { return m.Metric == store.InnerProduct }

// Centroid is the padded centroid of a list.
func (m *Model) Centroid(list uint32) []float32 {
	return m.Centroids.Items[int(list)*m.Width:][:m.Width]
}

func (m *Model) rotatedCentroid(list uint32) []float32 {
	return m.Rotated.Items[int(list)*m.Width:][:m.Width]
}

// growCentroids makes room for the centroids of all lists, and that of the outliers.
func (m *Model) growCentroids() error { return m.Centroids.Grow((m.ListCount + 1) * m.Width) }

// Outliers is the number of the outliers' list.
func (m *Model) Outliers() uint32 { return uint32(m.ListCount) }

// listFor is the list for a vector, given the key of its nearest centroid.
func (m *Model) listFor(nearest Key) uint32 {
	if m.isInnerProduct() && nearest.Score()/outlierReaches > m.Reach {
		return m.Outliers()
	}
	return nearest.Number()
}

// measure is how a prepared query ranks the centroids.
func (m *Model) measure() simd.Measure {
	if m.isInnerProduct() {
		return simd.NegDot
	}
	return simd.L2
}

// scorer scores the centroids exactly.
func (m *Model) scorer(measure simd.Measure) simd.Table {
	return simd.NewTable(measure, m.Centroids.Items, m.Width, nil)
}

// Ranking has the key of each list but the outliers', in the order in which a prepared query probes them.
func (m *Model) Ranking(query []float32) []Key {
	scorer := m.scorer(m.measure())
	keys := make([]Key, m.ListCount)
	var rows [256]uint32
	var scores [len(rows)]float32
	for start := 0; start < m.ListCount; start += len(rows) {
		chunk := rows[:min(len(rows), m.ListCount-start)]
		for i := range chunk {
			chunk[i] = uint32(start + i)
		}
		scorer.Score(simd.Address(query), chunk, scores[:])
		for i, list := range chunk {
			keys[list] = NewKey(scores[i], list)
		}
	}
	slices.Sort(keys)
	return keys
}

// finish derives the rest of a model from its centroids and its coder.
func (m *Model) finish() error {
	m.findMiddle()
	if err := m.codeCentroids(); err != nil {
		return err
	}
	rows := m.ListCount + 1
	if err := m.Lengths.Grow(rows); err != nil {
		return err
	}
	if m.HasProductCodes() {
		if err := m.Rotated.Grow(rows * m.Width); err != nil {
			return err
		}
	}
	centroid := make([]float32, m.Width)
	for list := range uint32(rows) {
		length, _ := simd.Scale(m.Centroid(list), 1, centroid)
		m.Lengths.Items[list] = float32(length)
		if m.HasProductCodes() {
			m.Rotation.Apply(centroid)
			copy(m.rotatedCentroid(list), centroid)
		}
	}
	return nil
}

// findMiddle sets the outliers' centroid to the medians of some others, which a far one does not pull away.
func (m *Model) findMiddle() {
	const mostSamples = 31
	middle := m.Centroid(m.Outliers())
	values := make([]float32, min(m.ListCount, mostSamples))
	for column := range middle {
		for i := range values {
			list := uint32(i * m.ListCount / len(values))
			values[i] = m.Centroid(list)[column]
		}
		slices.Sort(values)
		middle[column] = values[len(values)/2]
	}
}

// codeCentroids fills coded, with a byte for each value whatever the lists' own coder is.
func (m *Model) codeCentroids() error {
	coder := quant.NewByteCoder(m.Width)
	if err := m.coded.Grow(groupsFor(m.ListCount) * coder.GroupBytes()); err != nil {
		return err
	}
	encoder := coder.NewEncoder()
	middle := m.Centroid(m.Outliers())
	for list := range m.ListCount {
		group := m.coded.Items[list/simd.GroupRows*coder.GroupBytes():]
		encoder.Encode(group, list%simd.GroupRows, uint32(list), m.Centroid(uint32(list)), middle, 1)
	}
	return nil
}
