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
	if codeScore += float64(sigmas * g.Noise(codeScore)); math.IsNaN(codeScore) {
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

// EncodeQuery takes a prepared query.
func (c *Codes) EncodeQuery(v *store.Vectors, query []float32, s *Scratch) Query {
	switch c.Kind {
	case Nibbles:
		return c.queryNibbles(v, query, s)
	case Bits:
		return c.queryBits(v, query, s)
	}
	code := sized(&s.code, c.Width)
	table, gauge := c.queryBytes(v, query, code, s)
	return Query{table, &code[0], gauge}
}

// encodeSigned rounds values to multiples of a step, up to MaxCode of them, and returns that step and the squared error.
func encodeSigned(values []float32, code []byte, s *Scratch) (step, loss float64) {
	_, largest := simd.Scale(values, 1, s.row.Sized(len(values)))
	step32 := max(largest/simd.MaxCode, minStep)
	return float64(step32), float64(simd.Encode(values, simd.Zeros[:], 1, 1/step32, -simd.MaxCode, simd.MaxCode, code))
}

func (c *Codes) queryBytes(v *store.Vectors, query []float32, code []byte, s *Scratch) (simd.Table, Gauge) {
	step, dim := float64(c.Step), float64(v.Dim)
	if v.Metric != store.InnerProduct {
		loss := float64(min(c.encode(query, 1, code), math.MaxFloat32) + roundingLoss(v.Dim))
		return c.Table(simd.CodeL2), Gauge{offset: -loss * step * step, unit: step * step, varianceSlope: 4 * loss / dim}
	}

	clear(code[len(query):])
	queryStep, loss := encodeSigned(query, code, s)
	// Taken about the grid's centre, the query's rounding error meets the smallest factors.
	var towardsCentre float64
	var sum, squares int
	for column, origin := range c.Origin.Items[:v.Dim] {
		level := int(int8(code[column]))
		towardsCentre += float64(query[column]) * (float64(origin) + middle*step)
		sum, squares = sum+level, squares+level*level
	}
	unit := step * queryStep
	return c.Table(simd.CodeNegDot), Gauge{
		offset:        unit*middle*float64(sum) - towardsCentre,
		unit:          unit,
		fixedVariance: float64(squares)/12 + loss/dim*float64(c.Reach),
	}
}

// Resolves reports whether codes can rank vectors that lie a code distance away
// from one that was encoded with the given loss: whether that distance is well
// above the rounding error, and its noise under 5%.
func Resolves(dim int, loss, codeDistance float32) bool {
	loss += roundingLoss(dim)
	return codeDistance >= loss*max(8, 1600/float32(dim))
}
