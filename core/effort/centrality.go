package effort

import "math"

// A query that is the mean of a few stored vectors has neighbours in several places. A walk that
// has found only one of those places looks like any other walk. Two signs give such a query away:
//
//   - Its nearness is minus the log of its distance from the centre of the data.
//   - Its inwardness is where it lies on the way from the mean of its results (0) to that centre (1).

const (
	// A sign is measured in gaps: the distance from its median among stored vectors up to this quantile.
	gapQuantile = 0.85
	// Where all vectors are alike in a sign, a smaller gap is the sampling error of the centre.
	leastGap = 0.015
	// A query starts to count as a mean when one of its signs lies so many gaps above the median.
	nearnessGaps   = 1.35
	inwardnessGaps = 1.7
	// It counts fully after so many more gaps.
	risingGaps = 0.8
)

// A Position is the nearness and the inwardness of a query.
type Position struct{ Nearness, Inwardness float64 }

// A Spread is that of one sign among stored vectors. The zero Spread is not measured.
type Spread struct{ Median, Gap float32 }

// SpreadOf takes the values of a sign for some stored vectors.
func SpreadOf(values []float64) Spread {
	if len(values) == 0 {
		return Spread{}
	}
	median := quantile(values, 0.5)
	return Spread{Median: median, Gap: max(quantile(values, gapQuantile)-median, leastGap)}
}

func (s Spread) valid() bool {
	return isPlausibleSign(s.Median) && s.Gap >= 0 && isPlausibleSign(s.Gap)
}

// excess rises from 0 to 1 as a value goes past some gaps above the median.
func (s Spread) excess(value, fromGaps float64) float64 {
	if s.Gap == 0 {
		return 0
	}
	gaps := (value - float64(s.Median)) / float64(s.Gap)
	return min(max((gaps-fromGaps)/risingGaps, 0), 1)
}

// Nearness is that of a vector at a distance from the centre.
func Nearness(distance float64) float64 {
	return -math.Log(min(max(distance, math.SmallestNonzeroFloat32), math.MaxFloat32))
}

// LeastInwardness is that of a query far outside its results.
const LeastInwardness = -1

// Inwardness takes the three distances between a query, the mean of its results, and the centre.
func Inwardness(queryToMean, meanToCentre, queryToCentre float64) float64 {
	// The law of cosines projects the query on the way.
	way := meanToCentre * meanToCentre
	share := (queryToMean*queryToMean + way - queryToCentre*queryToCentre) / (2 * way)
	if math.IsNaN(share) {
		return 0
	}
	return min(max(share, LeastInwardness), 1)
}

// A Centrality tells means from usual queries. The zero Centrality is not measured, and takes none for a mean.
type Centrality struct {
	Nearness, Inwardness Spread
	// Means give such queries the default recall.
	Means Demands
}

// Measured reports whether this is more than the zero Centrality.
func (c *Centrality) Measured() bool { return c.Nearness.Gap > 0 }

// Valid reports whether it could have been measured.
func (c *Centrality) Valid() bool {
	return c.Nearness.valid() && c.Inwardness.valid() && c.Means.valid()
}

// Of says how much a query looks like a mean, from 0 to 1. The more unlike the data it is otherwise, the less nearness that takes.
func (c *Centrality) Of(p Position, unlikeness float64) float64 {
	credit := min(max(unlikeness-baseUnlikeness, 0), 1)
	byNearness := c.Nearness.excess(p.Nearness, nearnessGaps-credit)
	byInwardness := c.Inwardness.excess(p.Inwardness, inwardnessGaps)
	return max(byNearness, byInwardness)
}
