package quant

import (
	"math"
	"slices"

	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// An inner-product grid is refitted for any row off it. Headroom makes that rare.
const innerProductHeadroom = 1.1

// fitBytes chooses the grid of 8-bit codes for the first count rows. It covers the box around a sample
// of them. Under inner product it covers them all, since the longest are the likeliest answers.
func (c *Codes) fitBytes(s *store.Store, count int, budget parallel.Budget) error {
	v := &s.Vectors
	sample := sampleOf(s, count)
	box := newBox(v)
	headroom := 1.0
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
		c.Origin.Items[column] = centre[column] - float32(step*(middle+dither(column)))
	}
	reach := 0.0
	for _, slot := range sample {
		_, squared := distancesFrom(v, slot, centre, &box.row)
		reach = max(reach, squared/(step*step))
	}
	c.Grid = Grid{Step: float32(step), Reach: float32(reach), Width: Bytes.RowBytes(v.Dim), Fitted: count}
	return nil
}

// dither is the part of a step, within ±0.5, by which a column's grid is shifted. Without it, whole
// numbers such as pixels would round the same way in all columns, and the errors would add up.
func dither(column int) float64 {
	const randomBits = 24
	random := store.Mix(uint64(column)) >> (64 - randomBits)
	return float64(random)/(1<<randomBits) - 0.5
}

// A box is the range of each column over some rows.
type box struct {
	vectors   *store.Vectors
	low, high []float32
	row       store.Buffer
}

// newBox makes a box that includes nothing yet.
func newBox(v *store.Vectors) box {
	return box{
		vectors: v,
		low:     slices.Repeat([]float32{math.MaxFloat32}, v.Dim),
		high:    slices.Repeat([]float32{-math.MaxFloat32}, v.Dim),
	}
}

func (b *box) include(slot uint32) {
	factor := b.vectors.Factor(slot)
	for column, x := range b.vectors.Values(slot, &b.row)[:len(b.low)] {
		x *= factor
		if x < b.low[column] || x > b.high[column] {
			b.low[column] = min(b.low[column], x)
			b.high[column] = max(b.high[column], x)
		}
	}
}

func (b *box) widest() (width float64) {
	for column, low := range b.low {
		width = max(width, float64(b.high[column])-float64(low))
	}
	return width
}
