package simd

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

func normals(t *testing.T, random *rand.Rand, n int) []float32 {
	return paddedRows(t, 1, n, n, func() float32 { return float32(random.NormFloat64()) })
}

func TestSubtract(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		for n := LineFloats; n < 300; n += LineFloats {
			vector := normals(t, random, n)
			centre := normals(t, random, n)
			got := guarded[float32](t, n)
			wanted := make([]float32, n)
			squares, largest := set.subtract(&vector[0], &centre[0], n, 0.3, &got[0])
			wantedSquares, wantedLargest := portable.subtract(&vector[0], &centre[0], n, 0.3, &wanted[0])
			if !slices.Equal(got, wanted) || squares != wantedSquares || largest != wantedLargest || largest != max(slices.Max(got), -slices.Min(got)) {
				t.Fatalf("%d values: got %v and %v; expected %v and %v", n, squares, largest, wantedSquares, wantedLargest)
			}
		}
	})
}

func TestSubtractMeasuresTinyAndHugeLengths(t *testing.T) {
	for _, size := range []float32{1e-30, 1, 1e30} {
		length, _ := Subtract(slices.Repeat([]float32{size}, 16), make([]float32, 16), 1, make([]float32, 16))
		if math.Abs(length/float64(size)-4) > 1e-5 {
			t.Errorf("sixteen of %v have length %v", size, length)
		}
	}
}

func TestFold(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		for half := 8; half < 100; half += 8 {
			values := paddedRows(t, 2*half, 1, 1, random.Float32)
			want := slices.Clone(values)
			foldPortable(&want[0], half)
			set.fold(&values[0], half)
			if !slices.Equal(values, want) {
				t.Fatalf("got %v, want %v", values, want)
			}
		}
	})
}

func TestHadamard(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		for n := 16; n <= 512; n *= 2 {
			got, factors := normals(t, random, n), normals(t, random, n)
			values, wanted := slices.Clone(got), slices.Clone(got)
			set.hadamard(&got[0], &factors[0], n)
			portable.hadamard(&wanted[0], &factors[0], n)
			for i := range got {
				plain := 0.0
				for j, x := range values {
					plain += float64(x*factors[j]) * float64(1-bits.OnesCount(uint(i&j))%2*2)
				}
				if got[i] != wanted[i] || math.Abs(float64(got[i])-plain) > 1e-4 {
					t.Fatalf("value %d of %d is %v; expected %v", i, n, got[i], plain)
				}
			}
		}
	})
}

func TestWords(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		for n := LineFloats; n < 300; n += LineFloats {
			w := Words{[16]float32(normals(t, random, 16)), [16]float32(normals(t, random, 16))}
			values := normals(t, random, n)
			nearest := guarded[byte](t, n/2)
			table := guarded[byte](t, 8*n)
			set.nearestWords(&values[0], n, 0.9, &w.X[0], &nearest[0])
			set.tabulate(&values[0], n, 1.5, &w.X[0], &table[0])
			for pair, chosen := range nearest {
				x, y := float64(values[2*pair]), float64(values[2*pair+1])
				distance := func(i int) float64 { return math.Hypot(0.9*x-float64(w.X[i]), 0.9*y-float64(w.Y[i])) }
				for i := range w.X {
					entry := TableZero + 1.5*(x*float64(w.X[i])+y*float64(w.Y[i]))
					if distance(i) < distance(int(chosen))-1e-5 || math.Abs(float64(table[16*pair+i])-entry) > 0.5001 {
						t.Fatalf("pair %d, word %d: chose %d, and has the entry %d for %v", pair, i, chosen, table[16*pair+i], entry)
					}
				}
			}
		}
	})
}
