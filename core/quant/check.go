package quant

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"annpar/core/simd"
	"annpar/core/store"
)

// Sound reports whether the grid is one that a fit could have made, or there are no codes.
func (c *Codes) Sound() bool {
	if !c.Ready() {
		return c.Width == 0
	}
	isFinite := allFinite(c.Step, c.Spread, c.Loss) && allFinite(c.Origin.Items...)
	hasSoundLengths := c.Step >= minStep && min(c.Reach, c.Spread, c.Loss) >= 0
	hasSoundLevels := slices.IsSorted(c.Levels[:]) && slices.Max(c.Levels[:]) <= simd.MaxCode
	return isFinite && hasSoundLengths && hasSoundLevels
}

func allFinite(values ...float32) bool {
	for _, x := range values {
		if math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) {
			return false
		}
	}
	return true
}

// Check verifies that each visible slot has the code of its vector.
//
// It has to pass over every removed slot, and not only the free ones. A save may be running
// beside it, which overwrites first the row of a removed slot and then its code. And if the
// index has refitted its codes since the save began, the save overwrites only the old ones.
func (c *Codes) Check(s *store.Store) error {
	if !c.Ready() {
		return nil
	}
	var scratch Scratch
	code := make([]byte, c.Width)
	for slot := range uint32(s.Count) {
		if !s.Visible(slot) {
			continue
		}
		c.Encode(&s.Vectors, slot, code, &scratch)
		if !bytes.Equal(code, c.Row(slot)) {
			return fmt.Errorf("slot %d has the code of another vector", slot)
		}
	}
	return nil
}
