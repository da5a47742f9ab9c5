package quant

import (
	"math"

	"annpar/core/simd"
	"annpar/core/store"
)

// A Gauge relates one query's code scores to its exact scores:
// exact ≈ offset + unit·code, with an error that follows from the rounding.
type Gauge struct {
	offset, unit float64
	// The variance of a code score s is fixedVariance + varianceSlope·s.
	fixedVariance, varianceSlope float64
}

// CodeScore is the code score to expect of a vector with the given exact score.
func (g Gauge) CodeScore(exact float32) float64 { return (float64(exact) - g.offset) / g.unit }

// Exact is the inverse of CodeScore.
func (g Gauge) Exact(codeScore float32) float32 {
	return float32(g.offset + float64(g.unit*float64(codeScore)))
}

// Noise is the standard deviation of code scores around the given one.
func (g Gauge) Noise(codeScore float64) float64 {
	return math.Sqrt(g.fixedVariance + g.varianceSlope*max(codeScore, 0))
}

// Beyond is a code score plus some standard deviations of its noise.
func (g Gauge) Beyond(codeScore, sigmas float64) float32 {
	codeScore += float64(sigmas * g.Noise(codeScore))
	if math.IsNaN(codeScore) {
		return store.Unbounded
	}
	return float32(codeScore)
}

// A Query is a vector in the form that codes are scored against. It lies in the Scratch that it was made in.
type Query struct {
	Table simd.Table
	Code  *byte
	Gauge
}

// EncodeQuery puts a prepared query in the form that the codes are scored against.
func (c *Codes) EncodeQuery(v *store.Vectors, query []float32, s *Scratch) Query {
	isProduct := v.Metric == store.InnerProduct
	switch {
	case c.Kind == Nibbles && isProduct:
		return c.nibbleProductQuery(query, s)
	case c.Kind == Nibbles:
		return c.nibbleDistanceQuery(query, s)
	case c.Kind == Bits && isProduct:
		return c.bitProductQuery(query, s)
	case c.Kind == Bits:
		return c.bitDistanceQuery(query, s)
	case isProduct:
		return c.byteProductQuery(query, v.Dim, s)
	default:
		return c.byteDistanceQuery(query, v.Dim, s)
	}
}

// encodeSigned rounds values to multiples of a step, up to MaxCode of them. It returns that step, and the squared error in steps.
func encodeSigned(values []float32, code []byte, s *Scratch) (step, loss float64) {
	_, largest := simd.Scale(values, 1, s.row.Sized(len(values)))
	return roundSigned(values, largest, code)
}

// roundSigned is encodeSigned for values whose largest magnitude is known.
func roundSigned(values []float32, largest float32, code []byte) (step, loss float64) {
	step32 := max(largest/simd.MaxCode, minStep)
	loss32 := simd.Encode(values, simd.Zeros[:], 1, 1/step32, -simd.MaxCode, simd.MaxCode, code)
	return float64(step32), float64(loss32)
}

// byteDistanceQuery places the query on the rows' own grid.
func (c *Codes) byteDistanceQuery(query []float32, dim int, s *Scratch) Query {
	code := sized(&s.code, c.Width)
	queryLoss := min(c.encodeBytes(query, 1, code), math.MaxFloat32)
	loss := float64(queryLoss + roundingLoss(dim))
	step := float64(c.Step)
	gauge := Gauge{
		offset:        -loss * step * step,
		unit:          step * step,
		varianceSlope: 4 * loss / float64(dim),
	}
	return Query{c.Table(simd.CodeL2), &code[0], gauge}
}

// byteProductQuery gives the query signed bytes, with a step of its own.
func (c *Codes) byteProductQuery(query []float32, dim int, s *Scratch) Query {
	code := sized(&s.code, c.Width)
	clear(code[len(query):])
	queryStep, loss := encodeSigned(query, code, s)
	// Taken about the grid's centre, the query's rounding error meets the smallest factors.
	step := float64(c.Step)
	var towardsCentre float64
	var sum, squares int
	for column, origin := range c.Origin.Items[:dim] {
		towardsCentre += float64(query[column]) * (float64(origin) + middle*step)
		level := int(int8(code[column]))
		sum += level
		squares += level * level
	}
	unit := step * queryStep
	gauge := Gauge{
		offset:        unit*middle*float64(sum) - towardsCentre,
		unit:          unit,
		fixedVariance: float64(squares)/12 + loss/float64(dim)*float64(c.Reach),
	}
	return Query{c.Table(simd.CodeNegDot), &code[0], gauge}
}

// Resolves reports whether codes can rank vectors that lie a code distance away
// from one that was encoded with the given loss: whether that distance is well
// above the rounding error, and its noise under 5%.
func Resolves(dim int, loss, codeDistance float32) bool {
	const leastRatio = 8
	// The variance of a code distance is 4·loss·distance/dim, so its noise is 5% at this ratio, divided by dim.
	const quietRatio = 4 / (0.05 * 0.05)
	loss += roundingLoss(dim)
	return codeDistance >= loss*max(leastRatio, quietRatio/float32(dim))
}
