package quant

import (
	"math"
	"slices"

	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

const (
	sampleRows   = 2048
	sampleValues = 1 << 21
	medianRows   = 63
	// An inner-product grid is refitted for any row off it. Headroom makes that rare.
	innerProductHeadroom = 1.1
	minStep              = 1e-37 // its inverse is finite
)

// sampleOf takes slots at even distances, but no free one: a write beside the fit may be filling that.
func sampleOf(s *store.Store, count int) (sample []uint32) {
	size, slot := min(count, sampleRows, sampleValues/s.Dim), 0
	for i := range size {
		slot = max(slot, i*count/size)
		for slot < count && s.IsFree(uint32(slot)) {
			slot++
		}
		if slot < count {
			sample = append(sample, uint32(slot))
			slot++
		}
	}
	return sample
}

// fitBytes chooses the grid for the first count rows.
func (c *Codes) fitBytes(s *store.Store, count int, budget parallel.Budget) error {
	v, sample := &s.Vectors, sampleOf(s, count)
	box, headroom := newBox(v), 1.0
	if v.Metric == store.InnerProduct {
		headroom = innerProductHeadroom
		for slot := range uint32(count) {
			if err := budget.Err(); err != nil {
				return err
			}
			if !s.IsFree(slot) {
				box.include(slot)
			}
		}
	} else {
		for _, slot := range withoutOutliers(v, sample) {
			box.include(slot)
		}
	}

	c.Origin.Release()
	if err := c.Origin.Grow(v.Width()); err != nil {
		return err
	}
	step := max(box.widest()*headroom/(simd.MaxCode-1), minStep)
	centre := make([]float32, v.Dim)
	for column := range centre {
		centre[column] = (box.low[column] + box.high[column]) / 2
		// Columns are shifted by different parts of a step. Otherwise whole numbers,
		// such as pixels, round the same way in all of them and the errors add up.
		shift := float64(store.Mix(uint64(column))>>40)/(1<<24) - 0.5
		c.Origin.Items[column] = centre[column] - float32(step*(simd.MaxCode/2.0+shift))
	}
	reach := 0.0
	for _, slot := range sample {
		_, squared := offset(v, slot, centre, &box.row)
		reach = max(reach, squared/(step*step))
	}
	c.Grid = Grid{Step: float32(step), Reach: float32(reach), Width: Bytes.RowBytes(v.Dim), Fitted: count}
	return nil
}

// withoutOutliers drops the rows that would stretch the grid for all the others.
// Their codes are clipped, which only brings them nearer: rescoring puts that right.
func withoutOutliers(v *store.Vectors, sample []uint32) []uint32 {
	var row store.Buffer
	median, n := make([]float32, v.Dim), min(len(sample), medianRows)
	columns := make([]float32, n*v.Dim)
	for i := range n {
		slot := sample[i*len(sample)/n]
		for column, x := range v.Values(slot, &row)[:v.Dim] {
			columns[column*n+i] = x * v.Factor(slot)
		}
	}
	for column := range median {
		values := columns[column*n:][:n]
		slices.Sort(values)
		median[column] = values[n/2]
	}
	radii := make([]float64, len(sample))
	for i, slot := range sample {
		radii[i], _ = offset(v, slot, median, &row)
	}
	sorted := slices.Sorted(slices.Values(radii))
	limit := sorted[len(sorted)*998/1000]
	if typical := sorted[len(sorted)*9/10]; typical > 0 {
		limit = min(limit, 4*typical)
	}
	var kept []uint32
	for i, slot := range sample {
		if radii[i] <= limit {
			kept = append(kept, slot)
		}
	}
	return kept
}

// offset gives a row's largest difference from a point in any column, and its squared distance.
func offset(v *store.Vectors, slot uint32, point []float32, buffer *store.Buffer) (largest, squared float64) {
	row, factor := v.Values(slot, buffer), v.Factor(slot)
	for column, x := range point {
		difference := float64(row[column]*factor) - float64(x)
		largest, squared = max(largest, math.Abs(difference)), squared+difference*difference
	}
	return largest, squared
}

// A box is the range of each column over some rows.
type box struct {
	vectors   *store.Vectors
	low, high []float32
	row       store.Buffer
}

func newBox(v *store.Vectors) box {
	return box{vectors: v, low: slices.Repeat([]float32{math.MaxFloat32}, v.Dim), high: slices.Repeat([]float32{-math.MaxFloat32}, v.Dim)}
}

func (b *box) include(slot uint32) {
	factor := b.vectors.Factor(slot)
	for column, x := range b.vectors.Values(slot, &b.row)[:len(b.low)] {
		if x *= factor; x < b.low[column] || x > b.high[column] {
			b.low[column], b.high[column] = min(b.low[column], x), max(b.high[column], x)
		}
	}
}

func (b *box) widest() (width float64) {
	for column, low := range b.low {
		width = max(width, float64(b.high[column])-float64(low))
	}
	return width
}
