package effort

import "math"

// The mean of a few stored vectors has neighbours in several places, and a walk that has found one of those looks like
// any other. But such a query lies nearer to the centre of the data than nearly all stored vectors do.

const (
	// A query counts as a mean the more, the further it lies within this quantile of the stored vectors' distances from the centre,
	innerQuantile = 0.15
	// and fully once it is so many times as far within their median, on a scale of logarithms.
	fullCentrality = 1.8
	// Where all vectors lie equally far from the centre, a smaller difference is the sampling error of that.
	leastInnerGap = 0.015
)

// A Centrality tells means from usual queries. The zero Centrality is not measured, and takes none for a mean.
type Centrality struct {
	// Median is that of the log of the distances from the centre, and Gap is how far below it the inner quantile lies.
	Median, Gap float32
	// Means give such queries the default recall.
	Means Demands
}

// CentralityOf takes the distances of some stored vectors from the centre.
func CentralityOf(distances []float64, means Demands) Centrality {
	logs := make([]float64, len(distances))
	for i, distance := range distances {
		logs[i] = logOfDistance(distance)
	}
	median := quantile(logs, 0.5)
	return Centrality{Median: median, Gap: max(median-quantile(logs, innerQuantile), leastInnerGap), Means: means}
}

func logOfDistance(distance float64) float64 {
	return math.Log(min(max(distance, math.SmallestNonzeroFloat32), math.MaxFloat32))
}

// Measured reports whether this is more than the zero Centrality.
func (c *Centrality) Measured() bool { return c.Gap > 0 }

// Valid reports whether it could have been measured.
func (c *Centrality) Valid() bool {
	return c.Median > -1e3 && c.Median < 1e3 && c.Gap >= 0 && c.Gap < 1e3 && c.Means[0].valid() && c.Means[1].valid()
}

// Of says how much a query at a distance from the centre looks like a mean, from 0 to 1.
func (c *Centrality) Of(distance float64) float64 {
	gaps := (float64(c.Median) - logOfDistance(distance)) / float64(c.Gap)
	return min(max((gaps-1)/(fullCentrality-1), 0), 1)
}
