package engine

import (
	"math"
	"slices"
)

// Among rows of few different values, such as bits or counts, many neighbours tie, and any of them will
// do. A query with fractions breaks those ties, and is much harder than the stored vectors, however near one it lies.

const (
	mostDiscreteValues = 32
	discreteSamples    = 64
)

// IsDiscrete reports whether the stored vectors take few different values.
func (s *Sampler) IsDiscrete() bool {
	values := map[float32]bool{}
	for _, sample := range s.DrawLive(discreteSamples) {
		for _, x := range sample.Vector {
			values[x] = true
		}
		if len(values) > mostDiscreteValues {
			return false
		}
	}
	return true
}

// BreaksTies reports whether a row has fractions that the stored vectors lack.
func (q *Query) BreaksTies(row int) bool {
	hasFraction := func(x float32) bool { return float64(x) != math.Trunc(float64(x)) }
	return q.Base.Profile.Discrete && slices.ContainsFunc(q.Row(row), hasFraction)
}
