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

// Noise is the standard deviation of code scores around the given one.
func (g Gauge) Noise(codeScore float64) float64 {
	return math.Sqrt(g.fixedVariance + g.varianceSlope*max(codeScore, 0))
}

// zeros is the origin of an inner-product query, whatever its dimension.
var zeros [store.MaxDim]float32

// EncodeQuery writes the code of a prepared query, and returns how to score and read it.
func (c *Codes) EncodeQuery(v *store.Vectors, query []float32, code []byte) (simd.Table, Gauge) {
	step, dim := float64(c.Step), float64(v.Dim)
	if v.Metric != store.InnerProduct {
		loss := float64(min(c.encode(query, 1, code), math.MaxFloat32) + roundingLoss(v.Dim))
		return c.Table(simd.CodeL2), Gauge{offset: -loss * step * step, unit: step * step, varianceSlope: 4 * loss / dim}
	}

	var largest float32 = minStep * simd.MaxCode
	for _, x := range query {
		if size := math.Float32frombits(math.Float32bits(x) &^ (1 << 31)); size > largest {
			largest = size
		}
	}
	queryStep := largest / simd.MaxCode
	clear(code[len(query):])
	loss := float64(simd.Encode(query, zeros[:], 1, 1/queryStep, -simd.MaxCode, code))
	// Taken about the grid's centre, the query's rounding error meets the smallest factors.
	const centre = simd.MaxCode / 2.0
	var towardsCentre float64
	var sum, squares int
	for column, origin := range c.Origin.Items[:v.Dim] {
		level := int(int8(code[column]))
		towardsCentre += float64(query[column]) * (float64(origin) + centre*step)
		sum, squares = sum+level, squares+level*level
	}
	unit := step * float64(queryStep)
	return c.Table(simd.CodeNegDot), Gauge{
		offset:        unit*centre*float64(sum) - towardsCentre,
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
