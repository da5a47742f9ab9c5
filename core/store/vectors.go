package store

import (
	"fmt"
	"math"
	"unsafe"

	"annpar/core/arena"
	"annpar/core/simd"
)

// MaxDim is the most values in a vector.
const MaxDim = 1 << 16

// ElementNames are indexed by simd.Element.
var ElementNames = []string{"float32", "float16", "uint8", "int8"}

// elementRanges tell a user which values an element can hold.
var elementRanges = [...]string{
	simd.Float16: "a finite value within ±65504",
	simd.Uint8:   "a whole number from 0 to 255",
	simd.Int8:    "a whole number from -128 to 127",
}

// Vectors are rows padded with zeros to whole cache lines. Those of float32 are bit for bit as added.
type Vectors struct {
	Metric  Metric
	Element simd.Element
	Dim     int
	Rows    arena.Array[byte]
	Scales  arena.Array[float32] // 1 / length; not kept under L2
	// underflowDebt rises with each row that float16 has lost, and falls with each other row.
	underflowDebt int
}

// Arrays lists the memory held.
func (v *Vectors) Arrays() []arena.Shared { return []arena.Shared{&v.Rows, &v.Scales} }

// Width is the length of a padded row.
func (v *Vectors) Width() int { return v.RowBytes() / v.Element.Size() }

// RowBytes is the size of a padded row.
func (v *Vectors) RowBytes() int { return simd.Padded(v.Dim*v.Element.Size(), simd.LineBytes) }

// PaddedWidth is the length that a vector of dim float32 values is padded to.
func PaddedWidth(dim int) int { return simd.Padded(dim, simd.LineFloats) }

// Grow makes room for count rows in all.
func (v *Vectors) Grow(count int) error {
	if err := v.Rows.Grow(count * v.RowBytes()); err != nil {
		return err
	}
	if v.Metric == L2 {
		return nil
	}
	return v.Scales.Grow(count)
}

// Bytes is the padded row of a slot, as it is stored.
func (v *Vectors) Bytes(slot uint32) []byte {
	size := v.RowBytes()
	return v.Rows.Items[int(slot)*size:][:size]
}

// Row is the padded row of a slot, in a store of float32.
func (v *Vectors) Row(slot uint32) []float32 {
	row := v.Bytes(slot)
	return unsafe.Slice((*float32)(unsafe.Pointer(&row[0])), len(row)/4)
}

// A Buffer holds one row at a time. The zero Buffer is ready.
type Buffer []float32

// Sized is the buffer at a length, with any content.
func (b *Buffer) Sized(n int) []float32 {
	if cap(*b) < n {
		*b = make([]float32, n)
	}
	return (*b)[:n]
}

// Values is the padded row of a slot in any store. It may lie in the buffer.
func (v *Vectors) Values(slot uint32, buffer *Buffer) []float32 {
	if v.Element == simd.Float32 {
		return v.Row(slot)
	}
	values := buffer.Sized(v.Width())
	v.Element.Widen(v.Bytes(slot), values)
	return values
}

// Prefetch starts loading the rows of some slots.
func (v *Vectors) Prefetch(slots []uint32) { simd.Prefetch(v.Rows.Items, v.RowBytes(), slots) }

// Grain is how many rows make a piece of work for one thread.
func (v *Vectors) Grain() int {
	const valuesPerGrain = 1 << 18
	return valuesPerGrain / max(v.Width(), 1)
}

// Factor is what a slot's row is multiplied by before it is compared.
func (v *Vectors) Factor(slot uint32) float32 {
	if v.Metric == Cosine {
		return v.Scales.Items[slot]
	}
	return 1
}

// BestScore is the lowest score against a prepared query that is possible for a vector no longer than those
// of some slots. A score minus this is never negative, like a squared distance, even under inner product.
func (v *Vectors) BestScore(query []float32, slots ...uint32) float32 {
	if v.Metric != InnerProduct {
		return 0
	}
	scale := float32(math.MaxFloat32)
	for _, slot := range slots {
		scale = min(scale, v.Scales.Items[slot])
	}
	queryScale, _ := v.Metric.check(query) // A prepared query has passed this check.
	return float32(-1 / (float64(queryScale) * float64(scale)))
}

// Set checks a vector and stores it in a slot that no search can see yet.
func (v *Vectors) Set(slot uint32, vector []float32, buffer *Buffer) error {
	if err := v.set(slot, vector, buffer); err != nil {
		return err
	}
	return v.tallyUnderflow(vector)
}

// set is Set with only the checks that do not depend on the other vectors.
func (v *Vectors) set(slot uint32, vector []float32, buffer *Buffer) error {
	if err := v.writeRow(slot, vector); err != nil {
		return err
	}
	scale, err := v.Metric.check(v.Values(slot, buffer))
	if v.Metric != L2 {
		v.Scales.Items[slot] = scale
	}
	switch {
	case err != nil && v.Element == simd.Float16:
		return fmt.Errorf("%w once it is rounded to float16", err)
	case err != nil:
		return err
	case v.Metric == Cosine && v.losesPrecision(vector):
		return errHalfUnderflow
	}
	return nil
}

// writeRow converts a vector to the store's element, and pads it.
func (v *Vectors) writeRow(slot uint32, vector []float32) error {
	row := v.Bytes(slot)
	clear(row[len(vector)*v.Element.Size():])
	if v.Element == simd.Float32 {
		copy(v.Row(slot), vector)
		return nil
	}
	column := v.Element.Narrow(vector, row)
	if column < len(vector) {
		return fmt.Errorf("has %v in column %d; expected %s, as the index stores %s",
			vector[column], column, elementRanges[v.Element], ElementNames[v.Element])
	}
	return nil
}

// Check refuses a vector that Set would refuse in any store.
func Check(metric Metric, element simd.Element, vector []float32) error {
	return oneRow(metric, element, len(vector)).set(0, vector, new(Buffer))
}

// oneRow makes room for one vector on the heap.
func oneRow(metric Metric, element simd.Element, dim int) *Vectors {
	v := &Vectors{Metric: metric, Element: element, Dim: dim}
	v.Rows.Items = arena.AsBytes(make([]float32, v.RowBytes()/4))
	v.Scales.Items = make([]float32, 1)
	return v
}

// Copy stores another slot's vector in a slot that no search can see.
func (v *Vectors) Copy(slot uint32, from *Vectors, source uint32) {
	copy(v.Bytes(slot), from.Bytes(source))
	if v.Metric != L2 {
		v.Scales.Items[slot] = from.Scales.Items[source]
	}
}

// Swap exchanges two slots that no search can see yet. spare holds a row.
func (v *Vectors) Swap(a, b uint32, spare []byte) {
	copy(spare, v.Bytes(a))
	copy(v.Bytes(a), v.Bytes(b))
	copy(v.Bytes(b), spare)
	if v.Metric != L2 {
		scales := v.Scales.Items
		scales[a], scales[b] = scales[b], scales[a]
	}
}

// Table scores the rows by the index's metric, against a prepared query.
func (v *Vectors) Table() simd.Table { return v.TableBy(measures[v.Metric]) }

// TableBy scores the rows by another measure.
func (v *Vectors) TableBy(m simd.Measure) simd.Table {
	return simd.NewTable(m.On(v.Element), v.Rows.Items, v.RowBytes(), v.Scales.Items)
}
