package kmeans

import (
	"slices"
	"testing"
)

func expectCentroid[T float32 | float64](t *testing.T, mean *Mean[T], start, want []T) {
	t.Helper()
	centroid := slices.Clone(start)
	mean.MoveCentroid(centroid)
	if !slices.Equal(centroid, want) {
		t.Errorf("the centroid moved from %v to %v, want %v", start, centroid, want)
	}
}

func TestCentroidMovesToTheMeanOfEachRound(t *testing.T) {
	mean := NewMean[float32](2)
	mean.Add([]float32{1, 2}, 1)
	mean.Add([]float32{6, -8}, 0.5)
	expectCentroid(t, &mean, []float32{9, 9}, []float32{2, -1})

	mean.Add([]float32{5, 7}, 1)
	expectCentroid(t, &mean, []float32{9, 9}, []float32{5, 7})
}

func TestCopiesCountAsPoints(t *testing.T) {
	mean := NewMean[float64](1)
	mean.AddCopies([]float64{1}, 2)
	mean.AddCopies([]float64{100}, 0)
	mean.Add([]float64{2}, 1)
	expectCentroid(t, &mean, []float64{9}, []float64{4.0 / 3})
}

func TestCentroidOfAnEmptyClusterStays(t *testing.T) {
	mean := NewMean[float32](2)
	expectCentroid(t, &mean, []float32{3, 4}, []float32{3, 4})
}

func TestPaddingIsLeftAlone(t *testing.T) {
	mean := NewMean[float32](1)
	mean.Add([]float32{1, 5}, 1)
	expectCentroid(t, &mean, []float32{9, 0}, []float32{1, 0})
}

func TestSumsKeepWhatFloat32WouldLose(t *testing.T) {
	mean := NewMean[float32](1)
	for _, x := range []float32{1 << 30, 3, -1 << 30} {
		mean.Add([]float32{x}, 1)
	}
	expectCentroid(t, &mean, []float32{9}, []float32{1})
}

// A scaled point has to be the one that the kernels score, which they round to float32.
func TestProductsAreRoundedBeforeTheyAreSummed(t *testing.T) {
	const x = 1 + 0x1p-13 // Its square has a last bit that float32 drops.
	mean := NewMean[float32](1)
	mean.Add([]float32{x}, x)
	mean.Add([]float32{-(1 + 0x1p-12)}, 1)
	expectCentroid(t, &mean, []float32{9}, []float32{0})
}
