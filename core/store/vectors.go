package store

import (
	"annpar/core/arena"
	"annpar/core/simd"
)

// MaxDim is the most values in a vector.
const MaxDim = 1 << 16

// Vectors are float32 rows, bit for bit as added, padded with zeros to whole cache lines.
type Vectors struct {
	Metric Metric
	Dim    int
	Rows   arena.Array[float32]
	Scales arena.Array[float32] // 1 / length; not kept under L2
}

// Arrays lists the memory held.
func (v *Vectors) Arrays() []arena.Shared { return []arena.Shared{&v.Rows, &v.Scales} }

// Width is the length of a padded row.
func (v *Vectors) Width() int { return PaddedWidth(v.Dim) }

// PaddedWidth is the length that a vector of dim values is padded to.
func PaddedWidth(dim int) int { return simd.Padded(dim, simd.LineFloats) }

// Grow makes room for count rows in all.
func (v *Vectors) Grow(count int) error {
	if err := v.Rows.Grow(count * v.Width()); err != nil || v.Metric == L2 {
		return err
	}
	return v.Scales.Grow(count)
}

// Row is the padded row of a slot.
func (v *Vectors) Row(slot uint32) []float32 {
	width := v.Width()
	return v.Rows.Items[int(slot)*width:][:width]
}

// Grain is how many rows make a piece of work for one thread.
func (v *Vectors) Grain() int { return 1 << 18 / max(v.Width(), 1) }

// Factor is what a slot's row is multiplied by before it is compared.
func (v *Vectors) Factor(slot uint32) float32 {
	if v.Metric == Cosine {
		return v.Scales.Items[slot]
	}
	return 1
}

// Set checks a vector and stores it in a slot that no search can see yet.
func (v *Vectors) Set(slot uint32, vector []float32) error {
	row := v.Row(slot)
	clear(row[copy(row, vector):])
	scale, err := v.Metric.check(row)
	if v.Metric != L2 {
		v.Scales.Items[slot] = scale
	}
	return err
}

// Copy stores another slot's vector in a slot that no search can see.
func (v *Vectors) Copy(slot uint32, from *Vectors, source uint32) {
	copy(v.Row(slot), from.Row(source))
	if v.Metric != L2 {
		v.Scales.Items[slot] = from.Scales.Items[source]
	}
}

// Swap exchanges two slots that no search can see yet. spare holds a row.
func (v *Vectors) Swap(a, b uint32, spare []float32) {
	copy(spare, v.Row(a))
	copy(v.Row(a), v.Row(b))
	copy(v.Row(b), spare)
	if scales := v.Scales.Items; v.Metric != L2 {
		scales[a], scales[b] = scales[b], scales[a]
	}
}

// Table scores the rows by the index's metric, against a prepared query.
func (v *Vectors) Table() simd.Table { return v.TableBy(measures[v.Metric]) }

// TableBy scores the rows by another measure.
func (v *Vectors) TableBy(m simd.Measure) simd.Table {
	return simd.NewTable(m, v.Rows.Items, v.Width(), v.Scales.Items)
}
