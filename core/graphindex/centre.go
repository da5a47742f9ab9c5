package graphindex

import (
	"math"
	"slices"

	"annpar/core/effort"
	"annpar/core/engine"
	"annpar/core/graphindex/walk"
	"annpar/core/simd"
	"annpar/core/store"
)

// The centre of the vectors shows which queries are means of some. effort.Centrality says how.

const (
	// An outlier lies this many times as far from the centre as nine vectors in ten.
	outlierRatio = 4
	// The mean of so many candidates shows on which side of a query its results lie.
	averagedResults = 8
	// A walk for more results than this is wide enough to find both sides of a midpoint.
	mostOneSidedResults = 50
)

// needsCentre is false under inner product, where a mean is a direction like any other.
func needsCentre(b *engine.Base) bool { return b.Metric != store.InnerProduct }

// measureCentre finds the centre of the vectors, and how they lie around it. It takes the demands of means.
func (g *Index) measureCentre(t *engine.Txn, means effort.Demands) error {
	b, sampler := t.Base, g.sampler(t)
	g.centrality = effort.Centrality{}
	g.centre.Release() // searches may be reading it
	if err := g.centre.Reserve(b.Width()); err != nil {
		return err
	}
	samples := sampler.DrawScaled(engine.MaxSamples)
	distances := g.moveCentreTo(b, samples)

	// An outlier would pull the centre away from the others, and show in a file after its removal.
	limit := outlierRatio * slices.Sorted(slices.Values(distances))[len(distances)*9/10]
	var usual []engine.Sample
	for i, sample := range samples {
		if distances[i] <= limit {
			usual = append(usual, sample)
		}
	}
	var nearness []float64
	for _, distance := range g.moveCentreTo(b, usual) {
		nearness = append(nearness, effort.Nearness(distance))
	}
	observe := func(memory *walkMemory, query []float32) float64 {
		return g.inwardnessOf(b, &memory.searcher, query, memory)
	}
	inwardness, err := observeWalks(g, t, sampler.DrawLive(2*typicalSamples), effort.UsualK, observe)
	if err != nil {
		return err
	}
	g.centrality = effort.Centrality{Nearness: effort.SpreadOf(nearness), Inwardness: effort.SpreadOf(inwardness), Means: means}
	return nil
}

// moveCentreTo makes the mean of some samples the centre, and returns their distances from it.
func (g *Index) moveCentreTo(b *engine.Base, samples []engine.Sample) (distances []float64) {
	copy(g.centre.Items, b.CentreOf(samples))
	padded := make([]float32, b.Width())
	var residual store.Buffer
	for _, sample := range samples {
		copy(padded, sample.Vector)
		distances = append(distances, distanceBetween(padded, g.centre.Items, &residual))
	}
	return distances
}

func (g *Index) hasSoundCentre() bool {
	isInfiniteOrNaN := func(x float32) bool { return !(x >= -math.MaxFloat32 && x <= math.MaxFloat32) }
	return g.centrality.Valid() && !slices.ContainsFunc(g.centre.Items, isInfiniteOrNaN)
}

// distanceBetween takes two padded vectors.
func distanceBetween(a, b []float32, residual *store.Buffer) float64 {
	length, _ := simd.Subtract(a, b, 1, residual.Sized(len(a)))
	return length
}

// positionOf is that of a prepared query whose walk for k results has just stopped.
func (g *Index) positionOf(b *engine.Base, searcher *walk.Searcher, query []float32, k int, memory *walkMemory) (p effort.Position) {
	if !g.centrality.Measured() {
		return p
	}
	p.Nearness = effort.Nearness(distanceBetween(query, g.centre.Items, &memory.residual))
	p.Inwardness = effort.LeastInwardness
	if k <= mostOneSidedResults {
		p.Inwardness = g.inwardnessOf(b, searcher, query, memory)
	}
	return p
}

// inwardnessOf is that of a prepared query whose walk has just stopped.
func (g *Index) inwardnessOf(b *engine.Base, searcher *walk.Searcher, query []float32, memory *walkMemory) float64 {
	mean := meanOf(b, searcher.Nearest(averagedResults), memory)
	return effort.Inwardness(
		distanceBetween(query, mean, &memory.residual),
		distanceBetween(mean, g.centre.Items, &memory.residual),
		distanceBetween(query, g.centre.Items, &memory.residual),
	)
}

// meanOf is the mean of the vectors in some slots, each scaled as the metric does.
func meanOf(b *engine.Base, slots []uint32, memory *walkMemory) []float32 {
	b.Prefetch(slots)
	mean, negated := memory.mean.Sized(b.Width()), memory.residual.Sized(b.Width())
	clear(mean)
	for _, slot := range slots {
		// There is a kernel for differences, and none for sums.
		simd.Scale(b.Values(slot, &memory.row), -b.Factor(slot)/float32(len(slots)), negated)
		simd.Subtract(mean, negated, 1, mean)
	}
	return mean
}
