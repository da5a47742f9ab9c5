// Package quant makes the codes that searches read in place of floats: a byte for each
// value of each vector for a walk, and coded residuals for the scan of a list.
package quant

import (
	"bytes"
	"fmt"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/team"
)

// Codes place each value on a grid: Origin[column] + code·Step. All columns
// share the step, so the distance between codes is a distance between vectors.
type Codes struct {
	Grid
	Origin arena.Array[float32]
	Rows   arena.Array[byte]
}

// Grid is the scalar part of Codes.
type Grid struct {
	Step    float32
	Reach   float32 // the largest squared distance, in steps, of a sampled row from the grid's centre
	Width   int     // of a padded row
	Fitted  int     // how many rows there were at the last fit
	Since   int     // how many have been encoded since,
	Misfits int     // and how many of those lie well off the grid
}

// Arrays lists the memory held.
func (c *Codes) Arrays() []arena.Shared { return []arena.Shared{&c.Origin, &c.Rows} }

// Ready reports whether there are codes.
func (c *Codes) Ready() bool { return c.Fitted > 0 }

// Row is the padded code of a slot.
func (c *Codes) Row(slot uint32) []byte { return c.Rows.Items[int(slot)*c.Width:][:c.Width] }

// Table scores the codes.
func (c *Codes) Table(m simd.Measure) simd.Table { return simd.NewTable(m, c.Rows.Items, c.Width, nil) }

// Encode writes the code of a slot's vector, and returns its squared error in steps.
func (c *Codes) Encode(v *store.Vectors, slot uint32, code []byte) (loss float32) {
	return c.encode(v.Row(slot), v.Factor(slot), code)
}

func (c *Codes) encode(vector []float32, factor float32, code []byte) (loss float32) {
	clear(code[len(vector):])
	return simd.Encode(vector, c.Origin.Items, factor, 1/c.Step, 0, code)
}

// roundingLoss is the expected squared error, in steps, of a vector that lies within the grid.
func roundingLoss(dim int) float32 { return float32(dim) / 12 }

// Outgrows reports whether the grid needs a new fit once some more rows have come:
// it has seen as many since as it was fitted to, or too many lie off it.
func (c *Codes) Outgrows(metric store.Metric, more int) bool {
	tolerated := c.Fitted / 50
	if metric == store.InnerProduct { // the longest vectors are the likeliest answers
		tolerated = 0
	}
	return c.Since+more >= c.Fitted || c.Misfits > tolerated
}

// Extend encodes slots start to end. If it may, and the grid is outgrown, it refits instead.
func (c *Codes) Extend(v *store.Vectors, start, end int, mayRefit bool, budget team.Budget) error {
	if c.Ready() && !(mayRefit && c.Outgrows(v.Metric, end-start)) {
		misfits, err := c.encodeRows(v, start, end, budget)
		c.Since, c.Misfits = c.Since+end-start, c.Misfits+misfits
		if err != nil || !mayRefit || !c.Outgrows(v.Metric, 0) {
			return err
		}
	}
	return c.Refit(v, end, budget)
}

// Refit fits a new grid to the first count rows, and encodes them into new memory.
func (c *Codes) Refit(v *store.Vectors, count int, budget team.Budget) error {
	if err := c.fit(v, count, budget); err != nil {
		return err
	}
	c.Rows.Release()
	_, err := c.encodeRows(v, 0, count, budget)
	return err
}

// Check verifies that the codes are those of their vectors.
func (c *Codes) Check(s *store.Store) error {
	code := make([]byte, c.Width)
	for slot := uint32(0); c.Ready() && slot < uint32(s.Count); slot++ {
		if c.Encode(&s.Vectors, slot, code); !s.IsFree(slot) && !bytes.Equal(code, c.Row(slot)) {
			return fmt.Errorf("slot %d has the code of another vector", slot)
		}
	}
	return nil
}

func (c *Codes) encodeRows(v *store.Vectors, start, end int, budget team.Budget) (int, error) {
	if err := c.Rows.Grow(end * c.Width); err != nil {
		return 0, err
	}
	var misfits atomic.Int64
	worstRounding := 3*roundingLoss(v.Dim) + 1
	err := budget.For(end-start, 1<<20/c.Width, func(_, from, to int) error {
		for slot := uint32(start + from); slot < uint32(start+to); slot++ {
			if c.Encode(v, slot, c.Row(slot)) > worstRounding {
				misfits.Add(1)
			}
		}
		return nil
	})
	return int(misfits.Load()), err
}
