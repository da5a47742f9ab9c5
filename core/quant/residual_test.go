package quant

import (
	"math"
	"math/rand/v2"
	"testing"

	"annpar/core/internal/sample"
	"annpar/core/simd"
)

// spiky vectors have most of their length in a few columns, which a product coder's rotation has to spread.
func spiky(random *rand.Rand, width int) []float32 {
	vector := make([]float32, width)
	for i := range vector {
		vector[i] = float32(random.NormFloat64() / float64(1+i))
	}
	return vector
}

// overshoots returns the share of bounds that lie above the true squared distance, and their mean slack as a share of it.
func overshoots(c Coder, aim func(*Sight, []float32) Estimator) (share, slack float64) {
	const trials = 100
	random := rand.New(rand.NewPCG(1, 1))
	encoder := c.NewEncoder()
	group := make([]byte, c.GroupBytes())
	var sight Sight
	var sieved simd.Sieved
	for range trials {
		query, rows := spiky(random, c.Width), make([][]float32, simd.GroupRows)
		for lane := range rows {
			rows[lane] = spiky(random, c.Width)
			encoder.Encode(group, (lane+1)%len(rows), 0, rows[lane], simd.Zeros[:], 1)
			c.Copy(group, lane, group, (lane+1)%len(rows))
		}
		encoder.Encode(group, 0, 0, rows[0], simd.Zeros[:], 1)
		weights := c.Distances(aim(&sight, query))
		simd.Sieve(c.Coding, &group[0], len(rows), c.CodeBytes(), &sight.Levels[0], &weights, &sieved)
		for lane, row := range rows {
			distance := sample.Distance("l2", query, row)
			bound := float64(sieved.Bounds[lane])
			slack += 1 - bound/distance
			if bound > distance {
				share++
			}
		}
	}
	return share / trials / simd.GroupRows, slack / trials / simd.GroupRows
}

func TestByteBoundsAlwaysHold(t *testing.T) {
	for _, width := range []int{16, 128, 784} {
		share, slack := overshoots(NewByteCoder(width), func(s *Sight, query []float32) Estimator { return s.AimBytes(query, simd.Zeros[:]) })
		if share > 0 || slack > 0.2 {
			t.Errorf("at width %d, %v of the bounds fail, and their slack is %v", width, share, slack)
		}
	}
}

// Normal errors would pass two standard deviations in 2.3% of cases.
func TestProductBoundsSeldomFail(t *testing.T) {
	for _, width := range []int{16, 128, 784, 1008} {
		c := NewProductCoder(width, GaussianWords())
		share, slack := overshoots(c, func(s *Sight, query []float32) Estimator {
			rotated := append([]float32(nil), query...)
			c.Rotation.Apply(rotated)
			return s.AimNibbles(&c, rotated, simd.Zeros[:], 2)
		})
		if share > 0.04 || slack > 1.2/math.Sqrt(float64(width))+0.03 {
			t.Errorf("at width %d, %v of the bounds fail, and their slack is %v", width, share, slack)
		}
	}
}
