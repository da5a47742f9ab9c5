package quant

import (
	"math"
	"unsafe"

	"annpar/core/simd"
	"annpar/core/store"
)

// towardsCentre is the part of an inner product that all rows share.
func (c *Codes) towardsCentre(query []float32) (dot float64) {
	for column, x := range c.Origin.Items {
		dot += float64(x) * float64(query[column])
	}
	return dot
}

func (c *Codes) queryNibbles(v *store.Vectors, query []float32, s *Scratch) Query {
	code, step, columns := sized(&s.code, c.columns()), float64(c.Step), float64(c.columns())
	table := func(m simd.Measure) simd.Table {
		return simd.NewTable(m, c.Rows.Items, c.Width, unsafe.Slice((*float32)(unsafe.Pointer(&c.Levels)), 4))
	}
	if v.Metric == store.InnerProduct {
		rotated, _ := c.rotate(query, 1, simd.Zeros[:], s)
		queryStep, loss := encodeSigned(rotated, code, s)
		var sum, squares int
		for _, level := range code {
			sum, squares = sum+int(int8(level)), squares+squareOf(int(int8(level)))
		}
		// Rounding to levels that were placed for the values shrinks a row by the share of it that is lost.
		unit := step * queryStep / (1 - float64(min(c.Loss/max(c.Reach, 1), 0.5)))
		return Query{table(simd.NibbleNegDot), &code[0], Gauge{
			offset:        unit*middle*float64(sum) - c.towardsCentre(query),
			unit:          unit,
			fixedVariance: (float64(squares)*reachHeadroom*float64(c.Loss) + loss*float64(c.Reach)) / columns,
		}}
	}

	rotated, square := c.rotate(query, 1, c.Origin.Items, s)
	loss := float64(min(c.onGrid(rotated, code), math.MaxFloat32))
	// The neighbours of a query that is longer than most are too, and lose more.
	loss += float64(c.Loss) * max(min(square, float64(c.Reach))/float64(max(c.Spread, 1)), 1)
	unit := step * step / (1 - float64(min(c.Loss/max(c.Spread, 1), 0.5)))
	return Query{table(simd.NibbleL2), &code[0], Gauge{offset: -loss * unit, unit: unit, varianceSlope: 4 * loss / columns}}
}

// The seven levels of a query for bits lie this many standard deviations apart. That loses the least of
// a normal variable: this share of its variance, by which it also shrinks.
const magnitudeStep, magnitudeLoss = 0.651, 0.047

// signLoss is the squared error of a row's signs, scaled to be unbiased, over the row's squared length.
const signLoss = math.Pi/2 - 1

func (c *Codes) queryBits(v *store.Vectors, query []float32, s *Scratch) Query {
	code, step, columns := sized(&s.code, simd.BitQueryBytes(c.Width)), float64(c.Step), float64(c.columns())
	centre := c.Origin.Items
	if v.Metric == store.InnerProduct {
		centre = simd.Zeros[:]
	}
	rotated, square := c.rotate(query, 1, centre, s)
	levels := sized(&s.levels, 8*c.Width)
	clear(levels[len(rotated):])
	queryStep := max(magnitudeStep*math.Sqrt(square/columns)*step, minStep)
	loss := float64(simd.Encode(rotated, simd.Zeros[:], 1, float32(1/queryStep), -simd.MaxMagnitude, simd.MaxMagnitude, levels))
	queryStep /= 1 - magnitudeLoss
	total, q := float64(simd.PackBitQuery(levels, code)), Query{Table: c.Table(simd.BitEstimate), Code: &code[0]}
	ratio := queryStep / step
	if v.Metric == store.InnerProduct {
		*simd.WeightsOf(code) = simd.BitWeights{Base: float32(-total), Slope: 2}
		variance := (signLoss*square/ratio/ratio + (1+signLoss)*loss) * float64(c.Reach) / columns
		q.Gauge = Gauge{offset: -c.towardsCentre(query), unit: step * queryStep, fixedVariance: variance}
		return q
	}

	rowSquare := 4 * (square + max(square, float64(c.Spread))) / 2 / columns
	q.Gauge = Gauge{unit: step * step, varianceSlope: signLoss * rowSquare, fixedVariance: (1 + signLoss) * rowSquare * loss * ratio * ratio}
	if square > farthest { // every score is then alike, and the gauge says that they are of no use
		square, ratio, q.fixedVariance = 0, 0, math.Inf(1)
	}
	*simd.WeightsOf(code) = simd.BitWeights{Constant: float32(square), Square: 1, Base: float32(-2 * ratio * total), Slope: float32(4 * ratio)}
	return q
}
