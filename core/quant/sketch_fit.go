package quant

import (
	"math"
	"slices"

	"annpar/core/kmeans"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

const (
	// The grid reaches this many standard deviations of the values of a long row.
	gridSigmas = 3.2
	// The levels start this many steps apart, and then get so many rounds of k-means.
	firstLevelGap = 7
	levelRounds   = 40
	// A row whose squared length, in steps, is at most this has no direction to be stretched in.
	negligibleSquare = 1e-20
)

// fitSketch chooses the centre, the step and the levels of 4-bit or 1-bit codes for the first count rows.
func (c *Codes) fitSketch(rows *store.Store, count int, budget parallel.Budget) error {
	var s Scratch
	v := &rows.Vectors
	sample := withoutOutliers(v, sampleOf(rows, count))
	c.Origin.Release()
	if err := c.Origin.Grow(v.Width()); err != nil {
		return err
	}
	mean := kmeans.NewMean[float32](v.Width())
	for _, slot := range sample {
		mean.Add(v.Values(slot, &s.row), v.Factor(slot))
	}
	mean.MoveCentroid(c.Origin.Items)

	radii := make([]float64, len(sample))
	squares := 0.0
	for i, slot := range sample {
		radii[i] = c.radius(v, slot, &s)
		squares += float64(radii[i] * radii[i])
	}
	slices.Sort(radii)
	long := radii[len(radii)*19/20]
	longest := radii[len(radii)-1]
	if v.Metric == store.InnerProduct { // The longest rows are the likeliest answers, so the grid is for them.
		for slot := uint32(0); int(slot) < count && budget.Err() == nil; slot++ {
			if !rows.IsFree(slot) {
				longest = max(longest, c.radius(v, slot, &s))
			}
		}
		long = longest
	}

	c.Grid = Grid{Kind: c.Kind, Width: c.Kind.RowBytes(v.Dim), Fitted: count}
	step := max(gridSigmas*long/math.Sqrt(float64(c.columns()))/middle, minStep)
	c.Step = float32(step)
	c.Reach = float32(longest / step * longest / step)
	c.Spread = float32(squares / float64(len(sample)) / step / step)
	if c.Kind == Nibbles {
		c.fitLevels(v, sample, &s)
	}
	return budget.Err()
}

// radius is the distance of a slot's vector from the centre of a sketch.
func (c *Codes) radius(v *store.Vectors, slot uint32, s *Scratch) float64 {
	centre := c.Origin.Items
	length, _ := simd.Subtract(v.Values(slot, &s.row), centre, v.Factor(slot), s.rotated.Sized(len(centre)))
	return length
}

// A histogram counts the values at each place on the grid.
type histogram [simd.MaxCode + 1]int

// fitLevels places the levels where the sample's values lie, and measures what rounding to them loses.
func (c *Codes) fitLevels(v *store.Vectors, sample []uint32, s *Scratch) {
	counts := c.histogramOf(v, sample, s)
	c.Levels = counts.levels()
	nibbles := c.nearestNibbles()
	loss := 0
	for place, count := range counts {
		difference := place - int(c.Levels[nibbles[place]])
		loss += count * difference * difference
	}
	c.Loss = float32(loss)/float32(len(sample)) + roundingLoss(c.columns())
}

// histogramOf counts the rotated values of a sample. Under inner product, it first stretches each row to the longest.
func (c *Codes) histogramOf(v *store.Vectors, sample []uint32, s *Scratch) (counts histogram) {
	places := sized(&s.levels, c.columns())
	for _, slot := range sample {
		rotated, square := c.rotate(v.Values(slot, &s.row), v.Factor(slot), c.Origin.Items, s)
		if v.Metric == store.InnerProduct && square > negligibleSquare {
			stretch := math.Sqrt(float64(c.Reach) / square)
			simd.Scale(rotated, float32(stretch), rotated)
		}
		c.onGrid(rotated, places)
		for _, place := range places {
			counts[place]++
		}
	}
	return counts
}

// levels runs k-means on the counted values, and returns the centroids, rounded to the grid.
func (h *histogram) levels() (levels [16]byte) {
	var centroids [len(levels)]float64
	var means [len(levels)]kmeans.Mean[float64]
	for i := range centroids {
		centroids[i] = middle + firstLevelGap*(float64(i)-7.5)
		means[i] = kmeans.NewMean[float64](1)
	}
	for range levelRounds {
		// The centroids ascend, so one sweep finds the nearest to each place.
		nearest := 0
		for place, count := range h {
			for nearest+1 < len(centroids) && float64(2*place) > centroids[nearest]+centroids[nearest+1] {
				nearest++
			}
			means[nearest].AddCopies([]float64{float64(place)}, count)
		}
		for i := range means {
			means[i].MoveCentroid(centroids[i : i+1])
		}
	}
	for i, centroid := range centroids {
		levels[i] = byte(math.Round(centroid))
	}
	return levels
}
