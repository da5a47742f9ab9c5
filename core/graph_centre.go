package core

import (
	"math"
	"slices"

	"annpar/core/effort"
	"annpar/core/graphindex/walk"
	"annpar/core/simd"
	"annpar/core/store"
)

const (
	// An outlier lies this many times as far from the centre as nine vectors in ten.
	outlierRatio = 4
	// The mean of so many candidates shows on which side of a query its results lie.
	averagedResults = 8
	// A walk for more results than this is wide enough to find both sides of a midpoint.
	mostOneSidedResults = 50
)

// needsCentre is false under inner product, where a mean is a direction like any other.
func (s *state) needsCentre() bool { return !s.isIVF && s.Metric != store.InnerProduct }

// measureCentre finds the centre of the vectors, and how far from it they lie. It takes the demands of means.
func (w *writer) measureCentre(means effort.Demands) error {
	w.centrality = effort.Centrality{}
	w.centre.Release() // searches may be reading it
	if err := w.centre.Reserve(w.Width()); err != nil {
		return err
	}
	samples := w.scaled(w.sampleVectors(w.Visible, 0, maxSamples))
	distances := w.moveCentreTo(samples)

	// An outlier would pull the centre away from the others, and show in a file after its removal.
	limit := outlierRatio * slices.Sorted(slices.Values(distances))[len(distances)*9/10]
	var usual []probe
	for i, sample := range samples {
		if distances[i] <= limit {
			usual = append(usual, sample)
		}
	}
	var nearness []float64
	for _, distance := range w.moveCentreTo(usual) {
		nearness = append(nearness, effort.Nearness(distance))
	}
	inwardness, err := walkSamples(w, w.sampleVectors(w.Visible, 0, 2*typicalSamples), effort.UsualK, w.inwardnessOf)
	if err != nil {
		return err
	}
	w.centrality = effort.Centrality{Nearness: effort.SpreadOf(nearness), Inwardness: effort.SpreadOf(inwardness), Means: means}
	return nil
}

// moveCentreTo makes the mean of some samples the centre, and returns their distances from it.
func (w *writer) moveCentreTo(samples []probe) (distances []float64) {
	copy(w.centre.Items, w.centreOf(samples))
	padded := make([]float32, w.Width())
	var residual store.Buffer
	for _, sample := range samples {
		copy(padded, sample.vector)
		distances = append(distances, w.distanceFromCentre(padded, &residual))
	}
	return distances
}

func (s *state) hasSoundCentre() bool {
	isInfinite := func(x float32) bool { return !(x >= -math.MaxFloat32 && x <= math.MaxFloat32) }
	return s.centrality.Valid() && !slices.ContainsFunc(s.centre.Items, isInfinite)
}

func (s *state) distanceFromCentre(query []float32, residual *store.Buffer) float64 {
	length, _ := simd.Subtract(query, s.centre.Items, 1, residual.Sized(len(query)))
	return length
}

// positionOf is that of a prepared query whose walk for k results has just stopped.
func (s *state) positionOf(searcher *walk.Searcher, query []float32, k int, buffers *meanBuffers) (p effort.Position) {
	if !s.centrality.Measured() {
		return p
	}
	p.Nearness = effort.Nearness(s.distanceFromCentre(query, &buffers.residual))
	p.Inwardness = effort.LeastInwardness
	if k <= mostOneSidedResults {
		p.Inwardness = s.inwardnessOf(searcher, query, buffers)
	}
	return p
}

// meanBuffers are the memory for taking the mean of some vectors.
type meanBuffers struct{ mean, row, residual store.Buffer }

// inwardnessOf is that of a prepared query whose walk has just stopped.
func (s *state) inwardnessOf(searcher *walk.Searcher, query []float32, buffers *meanBuffers) float64 {
	slots := searcher.Nearest(averagedResults)
	s.Prefetch(slots)
	mean, residual := buffers.mean.Sized(len(query)), buffers.residual.Sized(len(query))
	clear(mean)
	for _, slot := range slots {
		simd.Subtract(s.Values(slot, &buffers.row), simd.Zeros[:], -s.Factor(slot)/float32(len(slots)), residual)
		simd.Subtract(mean, residual, 1, mean)
	}
	queryToMean, _ := simd.Subtract(query, mean, 1, residual)
	meanToCentre := s.distanceFromCentre(mean, &buffers.residual)
	return effort.Inwardness(queryToMean, meanToCentre, s.distanceFromCentre(query, &buffers.residual))
}
