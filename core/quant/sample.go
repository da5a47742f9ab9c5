package quant

import (
	"math"
	"slices"

	"annpar/core/store"
)

const (
	// The sample that a grid is fitted to has at most so many rows, and so many values.
	sampleRows   = 2048
	sampleValues = 1 << 21
	// The median of each column is taken over at most so many of those rows.
	medianRows = 63
	// A row is an outlier if it lies further from the median than so many in a thousand do.
	keptPerMille = 998
	// So is a row that lies this many times as far as nine in ten do.
	outlierFactor = 4
)

// sampleOf takes slots below count at even distances. It takes no free one, since a write beside the fit may be filling that.
func sampleOf(s *store.Store, count int) (sample []uint32) {
	size := min(count, sampleRows, sampleValues/s.Dim)
	slot := 0
	for i := range size {
		slot = max(slot, i*count/size)
		for slot < count && s.IsFree(uint32(slot)) {
			slot++
		}
		if slot < count {
			sample = append(sample, uint32(slot))
			slot++
		}
	}
	return sample
}

// withoutOutliers drops the rows that would stretch the grid for all the others.
// Their codes are clipped, which only brings them nearer, and reranking puts that right.
func withoutOutliers(v *store.Vectors, sample []uint32) []uint32 {
	var row store.Buffer
	median := medianOf(v, sample, &row)
	radii := make([]float64, len(sample))
	for i, slot := range sample {
		radii[i], _ = distancesFrom(v, slot, median, &row)
	}
	sorted := slices.Sorted(slices.Values(radii))
	limit := sorted[len(sorted)*keptPerMille/1000]
	typical := sorted[len(sorted)*9/10]
	if typical > 0 {
		limit = min(limit, outlierFactor*typical)
	}
	var kept []uint32
	for i, slot := range sample {
		if radii[i] <= limit {
			kept = append(kept, slot)
		}
	}
	return kept
}

// medianOf estimates the median of each column from a few rows of a sample.
func medianOf(v *store.Vectors, sample []uint32, buffer *store.Buffer) []float32 {
	rows := min(len(sample), medianRows)
	columns := make([]float32, rows*v.Dim)
	for i := range rows {
		slot := sample[i*len(sample)/rows]
		for column, x := range v.Values(slot, buffer)[:v.Dim] {
			columns[column*rows+i] = x * v.Factor(slot)
		}
	}
	median := make([]float32, v.Dim)
	for column := range median {
		values := columns[column*rows:][:rows]
		slices.Sort(values)
		median[column] = values[rows/2]
	}
	return median
}

// distancesFrom gives a row's largest difference from a point in any column, and its squared distance.
func distancesFrom(v *store.Vectors, slot uint32, point []float32, buffer *store.Buffer) (largest, squared float64) {
	row, factor := v.Values(slot, buffer), v.Factor(slot)
	for column, x := range point {
		difference := float64(row[column]*factor) - float64(x)
		largest = max(largest, math.Abs(difference))
		squared += difference * difference
	}
	return largest, squared
}
