package quant

import (
	"encoding/binary"
	"math"

	"annpar/core/simd"
)

// To scan a list, a search aims a Sight at the query's difference from the list's centre. That gives
// an Estimator, which the Coder turns into the weights with which simd.Sieve bounds each row's score.

// A Sight is a query in the form that a sieve reads.
type Sight struct {
	Levels   []byte // a signed byte for each column, or a table of 16 products for each pair of columns
	residual []float32
}

// An Estimator bounds the product of a vector, of some Length, with a coded residual. That is at most
//
//	scale·(sum − Offset)·Step + error·Spread + norm·Blur
//
// where scale, error and norm are the residual's, and sum is what the sieve adds up for its code.
type Estimator struct {
	Length, Step, Spread, Blur float64
	Offset                     int32
}

// AimBytes readies the sight for vector − centre.
func (s *Sight) AimBytes(vector, centre []float32) Estimator {
	residual := sized(&s.residual, len(vector))
	levels := sized(&s.Levels, len(vector))
	length, largest := simd.Subtract(vector, centre, 1, residual)
	step, loss := roundSigned(residual, largest, levels)
	lost := step * math.Sqrt(loss)
	return Estimator{
		Length: length,
		Step:   step,
		Spread: length + lost,
		Blur:   lost,
		Offset: int32(byteZero * sumSigned(levels)),
	}
}

// sumSigned adds up signed bytes, eight at a time.
func sumSigned(levels []byte) int {
	const (
		signBits = 0x8080808080808080
		lowBytes = 0x00FF00FF00FF00FF
		// A product with this has the sum of a word's four quarters in its top quarter.
		eachQuarter = 0x0001000100010001
	)
	// Flipping a sign bit makes a byte unsigned, and adds 128 to it.
	sum := -128 * len(levels)
	for i := 0; i < len(levels); i += 8 {
		unsigned := binary.LittleEndian.Uint64(levels[i:]) ^ signBits
		pairSums := (unsigned & lowBytes) + (unsigned >> 8 & lowBytes)
		sum += int(pairSums * eachQuarter >> 48)
	}
	return sum
}

// AimNibbles readies the sight for vector − centre, both rotated.
func (s *Sight) AimNibbles(c *Coder, vector, centre []float32, sigmas float64) Estimator {
	// A product of up to so many steps still rounds to an entry of a table.
	const mostSteps = simd.TableZero - 0.51
	// The tables' rounding counts as a longer vector would: by so many squared steps for each column.
	const roundingSquare = 0.4

	residual := sized(&s.residual, c.Width)
	tables := sized(&s.Levels, 8*c.Width)
	length, largest := simd.Subtract(vector, centre, 1, residual)
	step := max(largest*c.reach/mostSteps, minDivisor)
	c.Words.Tabulate(residual, 1/step, tables)
	blurred := math.Sqrt(length*length + roundingSquare*float64(c.Width)*float64(step)*float64(step))
	return Estimator{
		Length: length,
		Step:   float64(step),
		Spread: c.Spread(blurred, sigmas),
		Blur:   length * ScaleRounding,
		Offset: int32(c.Width / 2 * simd.TableZero),
	}
}

// Distances are the weights that bound the squared distance between the vector and a residual.
func (c *Coder) Distances(e Estimator) simd.Weights {
	// That distance is the two squared lengths minus twice the product.
	e.Step *= 2
	e.Spread *= 2
	e.Blur *= 2
	kept := 1 - c.Rounding()
	w := c.Products(e, e.Length*e.Length*kept)
	w.Square = float32(kept)
	return w
}

// Products are the weights that bound a constant minus the product.
func (c *Coder) Products(e Estimator, constant float64) simd.Weights {
	const underflow = 0x1p-120
	if e.Length*e.Length > math.MaxFloat32/512 { // The sum could overflow, so it bounds nothing.
		constant = math.Inf(-1)
	}
	return simd.Weights{
		Constant: float32(constant - underflow),
		Norm:     float32(-e.Blur - 2*e.Length*c.Rounding()),
		Dot:      float32(-e.Step),
		Error:    float32(-e.Spread),
		Offset:   e.Offset,
	}
}
