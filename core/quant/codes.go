// Package quant makes the codes that searches read in place of floats: 8, 4 or 1 bits for
// each value of each vector for a walk, and coded residuals for the scan of a list.
package quant

import (
	"slices"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// A Kind of codes says how many bits a value gets. Nibbles and Bits are sketches, made of rotated vectors.
type Kind int32

const (
	// Bytes place each value on a grid: Origin[column] + code·Step. All columns
	// share the step, so the distance between codes is a distance between vectors.
	Bytes Kind = iota
	// Nibbles choose among sixteen Levels of such a grid.
	Nibbles
	// Bits are signs, with the factors that make an unbiased estimate of them (RaBitQ).
	Bits
)

// RowBytes is the size of a padded row.
func (k Kind) RowBytes(dim int) int {
	size := dim
	switch k {
	case Nibbles:
		size = (dim + 1) / 2
	case Bits:
		size = (dim+7)/8 + simd.BitFactorBytes
	}
	return simd.Padded(size, simd.LineBytes)
}

// Codes stand for the vectors in a store, slot for slot.
type Codes struct {
	Grid
	Origin arena.Array[float32] // of a sketch, the centre that is taken off before the rotation
	Rows   arena.Array[byte]
}

// Grid is the scalar part of Codes. Its lengths are in steps.
type Grid struct {
	Kind    Kind
	Step    float32
	Reach   float32 // the largest squared distance of a sampled row from the grid's centre
	Width   int     // of a padded row
	Fitted  int     // how many rows there were at the last fit
	Since   int     // how many rows have been encoded since
	Misfits int     // how many of those lie well off the grid

	// These are for sketches.
	Spread float32  // the mean squared distance of a row from the centre
	Loss   float32  // the mean squared error of a row of nibbles
	Levels [16]byte // the places on the grid that nibbles stand for, ascending
}

const (
	// middle is where the centre of the data lies on a grid.
	middle = simd.MaxCode / 2.0
	// minStep is the smallest step of a grid. Its inverse is finite.
	minStep = 1e-37
	// A grid is fitted anew once the misfits are this fraction of the rows that it was fitted to.
	misfitDivisor = 50
)

// A Scratch is the memory that one thread encodes in.
type Scratch struct {
	row, rotated store.Buffer
	levels, code []byte
}

// sized sets the length of a buffer, and returns it with any content.
func sized[T any](buffer *[]T, n int) []T {
	*buffer = slices.Grow((*buffer)[:0], n)[:n]
	return *buffer
}

// Drop frees the codes, and leaves them to be fitted anew as a kind.
func (c *Codes) Drop(kind Kind) {
	c.Origin.Release()
	c.Rows.Release()
	c.Grid = Grid{Kind: kind}
}

// Arrays lists the memory held.
func (c *Codes) Arrays() []arena.Shared { return []arena.Shared{&c.Origin, &c.Rows} }

// Ready reports whether there are codes.
func (c *Codes) Ready() bool { return c.Fitted > 0 }

// Row is the padded code of a slot.
func (c *Codes) Row(slot uint32) []byte { return c.Rows.Items[int(slot)*c.Width:][:c.Width] }

// Table scores codes of bytes.
func (c *Codes) Table(m simd.Measure) simd.Table { return simd.NewTable(m, c.Rows.Items, c.Width, nil) }

// Encode writes the code of a slot's vector, and reports whether that lies within the grid.
func (c *Codes) Encode(v *store.Vectors, slot uint32, code []byte, s *Scratch) (fits bool) {
	row, factor := v.Values(slot, &s.row), v.Factor(slot)
	if c.Kind == Bytes {
		loss := c.encodeBytes(row, factor, code)
		// Rounding alone loses at most three times its mean. Any more comes from clipping.
		return loss <= 3*roundingLoss(v.Dim)+1
	}
	rotated, square := c.rotate(row, factor, c.Origin.Items, s)
	if c.Kind == Nibbles {
		c.encodeNibbles(rotated, code, s)
	} else {
		c.encodeBits(rotated, square, code)
	}
	return square <= reachHeadroom*float64(c.Reach)
}

// OverwriteFrom encodes the vector of a slot that no search can return anew, if there are codes.
func (c *Codes) OverwriteFrom(v *store.Vectors, slot uint32) {
	if !c.Ready() {
		return
	}
	code := make([]byte, c.Width)
	c.Encode(v, slot, code, new(Scratch))
	store.OverwriteRow(c.Row(slot), code)
}

// Recode writes the bytes of a slot's vector to the scratch, and returns them with their squared error.
func (c *Codes) Recode(v *store.Vectors, slot uint32, s *Scratch) (code []byte, loss float32) {
	code = sized(&s.code, c.Width)
	return code, c.encodeBytes(v.Values(slot, &s.row), v.Factor(slot), code)
}

// encodeBytes places factor·vector on the grid, and returns its squared error in steps.
func (c *Codes) encodeBytes(vector []float32, factor float32, code []byte) (loss float32) {
	clear(code[len(vector):])
	return simd.Encode(vector, c.Origin.Items, factor, 1/c.Step, 0, simd.MaxCode, code)
}

// roundingLoss is the expected squared error, in steps, of a vector that lies within the grid.
func roundingLoss(dim int) float32 { return float32(dim) / 12 }

// Outgrows reports whether the grid needs a new fit once some more rows have come:
// it has seen as many since as it was fitted to, or too many lie off it.
func (c *Codes) Outgrows(metric store.Metric, more int) bool {
	tolerated := c.Fitted / misfitDivisor
	if metric == store.InnerProduct { // The longest vectors are the likeliest answers.
		tolerated = 0
	}
	return c.Since+more >= c.Fitted || c.Misfits > tolerated
}

// Extend encodes slots start to end. If it may, and the grid is outgrown, it refits instead.
func (c *Codes) Extend(s *store.Store, start, end int, mayRefit bool, budget parallel.Budget) error {
	added := end - start
	if !c.Ready() || mayRefit && c.Outgrows(s.Metric, added) {
		return c.Refit(s, end, budget)
	}
	misfits, err := c.encodeRows(s, start, end, budget)
	c.Since += added
	c.Misfits += misfits
	if err != nil {
		return err
	}
	if mayRefit && c.Outgrows(s.Metric, 0) { // The new rows have brought too many misfits.
		return c.Refit(s, end, budget)
	}
	return nil
}

// CatchUp encodes some slots that have been filled since the fit.
func (c *Codes) CatchUp(s *store.Store, slots []uint32) error {
	if err := c.Rows.Grow(s.Count * c.Width); err != nil {
		return err
	}
	var scratch Scratch
	for _, slot := range slots {
		c.Since++
		fits := c.Encode(&s.Vectors, slot, c.Row(slot), &scratch)
		if !fits {
			c.Misfits++
		}
	}
	return nil
}

// Refit fits a new grid to the first count rows, and encodes them into new memory. Free slots get zeros.
func (c *Codes) Refit(s *store.Store, count int, budget parallel.Budget) error {
	fit := c.fitBytes
	if c.Kind != Bytes {
		fit = c.fitSketch
	}
	if err := fit(s, count, budget); err != nil {
		return err
	}
	c.Rows.Release()
	_, err := c.encodeRows(s, 0, count, budget)
	return err
}

// encodeRows encodes the slots from start to end that are not free, and returns the number of misfits.
func (c *Codes) encodeRows(s *store.Store, start, end int, budget parallel.Budget) (int, error) {
	if err := c.Rows.Grow(end * c.Width); err != nil {
		return 0, err
	}
	var misfits atomic.Int64
	err := budget.For(end-start, s.Grain(), func(_, from, to int) error {
		var scratch Scratch
		for slot := uint32(start + from); slot < uint32(start+to); slot++ {
			if s.IsFree(slot) {
				continue
			}
			fits := c.Encode(&s.Vectors, slot, c.Row(slot), &scratch)
			if !fits {
				misfits.Add(1)
			}
		}
		return nil
	})
	return int(misfits.Load()), err
}
