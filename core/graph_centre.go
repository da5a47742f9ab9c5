package core

import (
	"math"
	"slices"

	"annpar/core/arena"
	"annpar/core/effort"
	"annpar/core/simd"
	"annpar/core/store"
)

// An outlier lies this many times as far from the centre as nine vectors in ten.
const outlierRatio = 4

// needsCentre is false under inner product, where a mean is a direction like any other.
func (s *state) needsCentre() bool { return !s.isIVF && s.Metric != store.InnerProduct }

// measureCentre finds the centre of the vectors, and how far from it they lie. It takes the demands of means.
func (w *writer) measureCentre(means effort.Demands) error {
	var centre arena.Array[float32]
	if err := centre.Scratch(w.Width()); err != nil {
		return err
	}
	w.centre.Release()
	w.centre = centre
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
	w.centrality = effort.CentralityOf(w.moveCentreTo(usual), means)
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

// centralityOf says how much a prepared query looks like a mean of stored vectors.
func (s *state) centralityOf(query []float32, residual *store.Buffer) float64 {
	if !s.centrality.Measured() {
		return 0
	}
	return s.centrality.Of(s.distanceFromCentre(query, residual))
}
