// Package quant keeps a one-byte code for each value of each vector. A walk
// reads these, a quarter of the memory, in place of the floats.
package quant

import (
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/team"
)

// Codes place each value on a grid: origin[column] + code·Step. All columns
// share the step, so the distance between codes is a distance between vectors.
type Codes struct {
	Grid
	origin arena.Array[float32]
	rows   arena.Array[byte]
}

// Grid is the scalar part of Codes.
type Grid struct {
	Step    float32
	Reach   float32 // the largest squared distance, in steps, of a sampled row from the grid's centre
	Width   int     // of a padded row
	Fitted  int     // how many rows there were at the last fit
	Misfits int     // how many of those added since lie well off the grid
}

// Arrays lists the memory held.
func (c *Codes) Arrays() []arena.Shared { return []arena.Shared{&c.origin, &c.rows} }

// Ready reports whether there are codes.
func (c *Codes) Ready() bool { return c.Fitted > 0 }

// Row is the padded code of a slot.
func (c *Codes) Row(slot uint32) []byte { return c.rows.Items[int(slot)*c.Width:][:c.Width] }

// Table scores the codes.
func (c *Codes) Table(m simd.Measure) simd.Table { return simd.NewTable(m, c.rows.Items, c.Width, nil) }

// Encode writes the code of a slot's vector, and returns its squared error in steps.
func (c *Codes) Encode(v *store.Vectors, slot uint32, code []byte) (loss float32) {
	return c.encode(v.Row(slot), v.Factor(slot), code)
}

func (c *Codes) encode(vector []float32, factor float32, code []byte) (loss float32) {
	clear(code[len(vector):])
	return simd.Encode(vector, c.origin.Items, factor, 1/c.Step, 0, code)
}

// roundingLoss is the expected squared error, in steps, of a vector that lies within the grid.
func roundingLoss(dim int) float32 { return float32(dim) / 12 }

// Extend encodes slots start to end. When the rows have doubled, or have drifted
// off the grid, it fits a new grid and encodes them all into new memory.
func (c *Codes) Extend(v *store.Vectors, start, end int, budget team.Budget) error {
	if end < 2*c.Fitted {
		misfits, err := c.encodeRows(v, start, end, budget)
		c.Misfits += misfits
		tolerated := end / 50
		if v.Metric == store.InnerProduct { // the longest vectors are the likeliest answers
			tolerated = 0
		}
		if err != nil || c.Misfits <= tolerated {
			return err
		}
	}
	if err := c.fit(v, end, budget); err != nil {
		return err
	}
	c.rows.Release()
	_, err := c.encodeRows(v, 0, end, budget)
	return err
}

func (c *Codes) encodeRows(v *store.Vectors, start, end int, budget team.Budget) (int, error) {
	if err := c.rows.Grow(end * c.Width); err != nil {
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
