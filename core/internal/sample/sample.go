// Package sample makes seeded vectors for tests, and their true neighbours in float64.
package sample

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// Vectors returns rows that, like real data, have fewer degrees of freedom than
// dimensions. All seeds draw from one distribution.
func Vectors(seed uint64, rows, dim int) []float32 {
	const freedom = 12
	shared := rand.New(rand.NewPCG(0, 0))
	basis := make([]float64, freedom*dim)
	for i := range basis {
		basis[i] = shared.NormFloat64()
	}
	random := rand.New(rand.NewPCG(seed, 1))
	values := make([]float32, rows*dim)
	for row := range slices.Chunk(values, dim) {
		for axis := range slices.Chunk(basis, dim) {
			weight := random.NormFloat64()
			for column := range row {
				row[column] += float32(weight * axis[column])
			}
		}
	}
	return values
}

// Distance is the distance by the metric "l2", "cosine" or "ip".
func Distance(metric string, a, b []float32) float64 {
	var squared, dot, aa, bb float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		squared += (x - y) * (x - y)
		dot += x * y
		aa += x * x
		bb += y * y
	}
	switch metric {
	case "cosine":
		return 1 - dot/math.Sqrt(aa*bb)
	case "ip":
		return 1 - dot
	}
	return squared
}

// Nearest returns the numbers of the k rows nearest to the query.
func Nearest(metric string, values, query []float32, k int) []int64 {
	var rows []int64
	var distances []float64
	for row := range slices.Chunk(values, len(query)) {
		rows = append(rows, int64(len(rows)))
		distances = append(distances, Distance(metric, query, row))
	}
	slices.SortStableFunc(rows, func(a, b int64) int { return cmp.Compare(distances[a], distances[b]) })
	return rows[:k]
}

// Recall is the share of truth that is in found.
func Recall(found, truth []int64) float64 {
	hits := 0
	for _, id := range truth {
		if slices.Contains(found, id) {
			hits++
		}
	}
	return float64(hits) / float64(len(truth))
}
