package quant

import (
	"slices"

	"annpar/core/store"
)

const (
	// An origin that was fitted to so few rows gives each of them away, and is quick to fit again.
	fewFitted = 64
	// An origin is stale once this fraction of the rows that it was fitted to may be gone.
	staleDivisor = 4
)

// MayLeak reports whether the origin may tell of a vector that a store no longer has.
// Each of the store's rows must be a live vector, or a copy of one.
func (c *Codes) MayLeak(s *store.Store) bool {
	if !c.Ready() || s.Count == 0 {
		return false
	}
	gone := c.Fitted + c.Since - s.Live
	if c.Fitted <= fewFitted || gone > c.Fitted/staleDivisor {
		return true
	}
	// The centre of a sketch is a mean without outliers, but one long vector can place a grid of bytes.
	return c.Kind == Bytes && c.centreLiesOutside(&s.Vectors, s.Count)
}

// centreLiesOutside reports whether, in some column, all of the first count rows lie on one side of the
// centre of a grid of bytes. Only rows that are gone can have put it there.
func (c *Codes) centreLiesOutside(v *store.Vectors, count int) bool {
	// The centre lies within half a step of the middle. The margin allows for that and for rounding.
	const margin = 1.5
	// The centre lies between these two distances above the origin.
	least := float32((middle - margin) * c.Step)
	most := float32((middle + margin) * c.Step)
	noneBelow := make([]int, v.Dim) // the columns in which no row has lain at or below the centre
	for column := range noneBelow {
		noneBelow[column] = column
	}
	noneAbove := slices.Clone(noneBelow)
	var buffer store.Buffer
	for slot := range uint32(count) {
		row, factor := v.Values(slot, &buffer), v.Factor(slot)
		isBelow := func(column int) bool { return float32(row[column]*factor)-most <= c.Origin.Items[column] }
		isAbove := func(column int) bool { return float32(row[column]*factor)-least >= c.Origin.Items[column] }
		noneBelow = slices.DeleteFunc(noneBelow, isBelow)
		noneAbove = slices.DeleteFunc(noneAbove, isAbove)
		if len(noneBelow) == 0 && len(noneAbove) == 0 {
			return false
		}
	}
	return true
}
