package quant

import (
	"math"
	"unsafe"

	"annpar/core/simd"
)

// A query for a sketch is rotated as the rows were. For distances, the centre is taken off it
// too. For inner products it is not, and the gauge's offset makes up for the rows' centre.

// towardsCentre is the part of an inner product that all rows share.
func (c *Codes) towardsCentre(query []float32) (dot float64) {
	for column, x := range c.Origin.Items {
		dot += float64(x) * float64(query[column])
	}
	return dot
}

// nibbleTable scores codes of nibbles. The kernels take the 16 levels in place of scales.
func (c *Codes) nibbleTable(m simd.Measure) simd.Table {
	levels := unsafe.Slice((*float32)(unsafe.Pointer(&c.Levels)), len(c.Levels)/4)
	return simd.NewTable(m, c.Rows.Items, c.Width, levels)
}

// shrinkage is the factor by which rounding to the levels shrinks a row of a squared length.
// The levels were placed for the values, so a row shrinks by the share of it that is lost.
func (g *Grid) shrinkage(square float32) float64 {
	lostShare := min(g.Loss/max(square, 1), 0.5)
	return 1 - float64(lostShare)
}

func (c *Codes) nibbleProductQuery(query []float32, s *Scratch) Query {
	code := sized(&s.code, c.columns())
	rotated, _ := c.rotate(query, 1, simd.Zeros[:], s)
	queryStep, loss := encodeSigned(rotated, code, s)
	var sum, squares int
	for _, signed := range code {
		level := int(int8(signed))
		sum += level
		squares += level * level
	}
	unit := float64(c.Step) * queryStep / c.shrinkage(c.Reach)
	gauge := Gauge{
		offset:        unit*middle*float64(sum) - c.towardsCentre(query),
		unit:          unit,
		fixedVariance: (float64(squares)*reachHeadroom*float64(c.Loss) + loss*float64(c.Reach)) / float64(c.columns()),
	}
	return Query{c.nibbleTable(simd.NibbleNegDot), &code[0], gauge}
}

func (c *Codes) nibbleDistanceQuery(query []float32, s *Scratch) Query {
	code := sized(&s.code, c.columns())
	rotated, square := c.rotate(query, 1, c.Origin.Items, s)
	loss := float64(min(c.onGrid(rotated, code), math.MaxFloat32))
	// The neighbours of a query that is longer than most are long too, and lose more.
	relativeSquare := min(square, float64(c.Reach)) / float64(max(c.Spread, 1))
	loss += float64(c.Loss) * max(relativeSquare, 1)
	step := float64(c.Step)
	unit := step * step / c.shrinkage(c.Spread)
	gauge := Gauge{
		offset:        -loss * unit,
		unit:          unit,
		varianceSlope: 4 * loss / float64(c.columns()),
	}
	return Query{c.nibbleTable(simd.NibbleL2), &code[0], gauge}
}

const (
	// The seven levels of a query for bits lie this many standard deviations apart, which loses the least of a normal variable.
	magnitudeStep = 0.651
	// Rounding to those levels loses this share of the variance, and shrinks the query by as much.
	magnitudeLoss = 0.047
	// signLoss is the squared error of a row's signs, scaled to be unbiased, over the row's squared length.
	signLoss = math.Pi/2 - 1
)

// A bitQuery is a query that has been rounded to seven levels, and packed to meet rows of bits.
type bitQuery struct {
	code   []byte  // its weights are still to be set
	square float64 // its squared length, in the rows' steps
	step   float64 // what one of its levels stands for
	ratio  float64 // that step, in the rows' steps
	loss   float64 // its squared rounding error, in levels
	total  float64 // the sum of its magnitudes, in levels
}

// packBitQuery encodes query − centre.
func (c *Codes) packBitQuery(query, centre []float32, s *Scratch) bitQuery {
	rotated, square := c.rotate(query, 1, centre, s)
	levels := sized(&s.levels, 8*c.Width)
	clear(levels[len(rotated):])
	step := max(magnitudeStep*math.Sqrt(square/float64(c.columns()))*float64(c.Step), minStep)
	loss := simd.Encode(rotated, simd.Zeros[:], 1, float32(1/step), -simd.MaxMagnitude, simd.MaxMagnitude, levels)
	step /= 1 - magnitudeLoss
	code := sized(&s.code, simd.BitQueryBytes(c.Width))
	total := simd.PackBitQuery(levels, code)
	return bitQuery{
		code:   code,
		square: square,
		step:   step,
		ratio:  step / float64(c.Step),
		loss:   float64(loss),
		total:  float64(total),
	}
}

func (c *Codes) bitProductQuery(query []float32, s *Scratch) Query {
	q := c.packBitQuery(query, simd.Zeros[:], s)
	*simd.WeightsOf(q.code) = simd.BitWeights{Base: float32(-q.total), Slope: 2}
	gauge := Gauge{
		offset:        -c.towardsCentre(query),
		unit:          float64(c.Step) * q.step,
		fixedVariance: (signLoss*q.square/q.ratio/q.ratio + (1+signLoss)*q.loss) * float64(c.Reach) / float64(c.columns()),
	}
	return Query{c.Table(simd.BitEstimate), &q.code[0], gauge}
}

func (c *Codes) bitDistanceQuery(query []float32, s *Scratch) Query {
	q := c.packBitQuery(query, c.Origin.Items, s)
	step := float64(c.Step)
	// A neighbour's squared length is taken to lie halfway from the query's up to the mean. A distance has
	// twice the product in it, and so four times the variance.
	rowSquare := 4 * (q.square + max(q.square, float64(c.Spread))) / 2 / float64(c.columns())
	gauge := Gauge{
		unit:          step * step,
		varianceSlope: signLoss * rowSquare,
		fixedVariance: (1 + signLoss) * rowSquare * q.loss * q.ratio * q.ratio,
	}
	if q.square > farthest {
		// All rows then score as if the query lay at the centre, and the gauge says that this is of no use.
		q.square = 0
		q.ratio = 0
		gauge.fixedVariance = math.Inf(1)
	}
	*simd.WeightsOf(q.code) = simd.BitWeights{
		Constant: float32(q.square),
		Square:   1,
		Base:     float32(-2 * q.ratio * q.total),
		Slope:    float32(4 * q.ratio),
	}
	return Query{c.Table(simd.BitEstimate), &q.code[0], gauge}
}
