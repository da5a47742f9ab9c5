package lists

import (
	"cmp"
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
// It has one more list than Lists, for outliers. Under inner product, a vector that is far from
// every centroid is a likely answer that no centroid speaks for, so every search scans these.
type Model struct {
	Metric    store.Metric
	ListCount int
	quant.Coder
	Centroids arena.Array[float32] // padded rows; that of the outliers is the middle of the others
	Rotated   arena.Array[float32] // the same, rotated, for a product coder
	Lengths   arena.Array[float32] // of the centroids
	// Reach is the squared distance from its centroid within which nine vectors in ten lie.
	Reach float32

	groups arena.Array[byte] // the centroids, coded as a list is
}

// strayReaches is how many times Reach a stray lies from its nearest centroid.
const strayReaches = 4

// Arrays lists the memory held.
func (m *Model) Arrays() []arena.Shared {
	return []arena.Shared{&m.Centroids, &m.Rotated, &m.Lengths, &m.groups}
}

// Release frees the model.
func (m *Model) Release() {
	for _, array := range m.Arrays() {
		array.Release()
	}
}

// Share returns a second model on the same memory, which must be released too.
func (m *Model) Share() *Model {
	shared := *m
	for _, array := range shared.Arrays() {
		array.Retain()
	}
	return &shared
}

// Centroid is the padded centroid of a list.
func (m *Model) Centroid(list uint32) []float32 {
	return m.Centroids.Items[int(list)*m.Width:][:m.Width]
}

func (m *Model) rotatedCentroid(list uint32) []float32 {
	return m.Rotated.Items[int(list)*m.Width:][:m.Width]
}

// Outliers is the number of the outliers' list.
func (m *Model) Outliers() uint32 { return uint32(m.ListCount) }

// ListOf is the list for a vector with the given nearest centroid.
func (m *Model) ListOf(nearest Key) uint32 {
	if m.Metric == store.InnerProduct && nearest.Score()/strayReaches > m.Reach {
		return m.Outliers()
	}
	return nearest.Number()
}

// Measure is how a prepared query ranks the centroids.
func (m *Model) Measure() simd.Measure {
	if m.Metric == store.InnerProduct {
		return simd.NegDot
	}
	return simd.L2
}

// Table scores the centroids.
func (m *Model) scorer(measure simd.Measure) simd.Table {
	return simd.NewTable(measure, m.Centroids.Items, m.Width, nil)
}

// Ranking lists all lists in the order in which a prepared query probes them.
func (m *Model) Ranking(query []float32) []Key {
	table, keys := m.scorer(m.Measure()), make([]Key, m.ListCount)
	var rows [256]uint32
	var scores [len(rows)]float32
	for start := 0; start < m.ListCount; start += len(rows) {
		chunk := rows[:min(len(rows), m.ListCount-start)]
		for i := range chunk {
			chunk[i] = uint32(start + i)
		}
		table.Score(simd.Address(query), chunk, scores[:])
		for i, list := range chunk {
			keys[list] = NewKey(scores[i], list)
		}
	}
	slices.Sort(keys)
	return keys
}

// Finish derives the rest of a model from its centroids and its coder.
func (m *Model) Finish() error {
	coder, rows := quant.NewByteCoder(m.Width), m.ListCount+1
	err := cmp.Or(m.Lengths.Grow(rows), m.groups.Grow(simd.Padded(m.ListCount, simd.GroupRows)/simd.GroupRows*coder.GroupBytes()))
	if err == nil && m.Coding == simd.Nibbles {
		err = m.Rotated.Grow(rows * m.Width)
	}
	if err != nil {
		return err
	}
	m.findMiddle()
	encoder, spare := coder.NewEncoder(), make([]float32, m.Width)
	for list := range uint32(rows) {
		if list < m.Outliers() {
			group := m.groups.Items[int(list)/simd.GroupRows*coder.GroupBytes():]
			encoder.Encode(group, int(list)%simd.GroupRows, list, m.Centroid(list), m.Centroid(m.Outliers()), 1)
		}
		length, _ := simd.Scale(m.Centroid(list), 1, spare)
		if m.Lengths.Items[list] = float32(length); m.Coding == simd.Nibbles {
			m.Rotation.Apply(spare)
			copy(m.rotatedCentroid(list), spare)
		}
	}
	return nil
}

// findMiddle takes medians, which a far centroid does not pull away.
func (m *Model) findMiddle() {
	middle, values := m.Centroid(m.Outliers()), make([]float32, min(m.ListCount, 31))
	for column := range middle {
		for i := range values {
			values[i] = m.Centroid(uint32(i * m.ListCount / len(values)))[column]
		}
		slices.Sort(values)
		middle[column] = values[len(values)/2]
	}
}
