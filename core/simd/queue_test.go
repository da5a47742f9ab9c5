package simd

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAdmitAgreesWithALoop(t *testing.T) {
	inf := float32(math.Inf(1))
	values := []float32{-inf, -3, -1e-40, 0, 1e-40, 2, 2.5, inf}
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		draw := func() float32 { return values[random.IntN(len(values))] }
		for n := 1; n < 100; n++ {
			slots, scores := paddedRows(t, n, 1, 1, func() uint32 { return random.Uint32() >> 1 }), paddedRows(t, n, 1, 1, draw)
			keys, limit := guarded[uint64](t, n+KeySlack), draw()
			var want []uint64
			for i, score := range scores {
				if score <= limit {
					want = append(want, Key(slots[i], score))
				}
			}
			if got := keys[:set.admit(&slots[0], &scores[0], n, limit, &keys[0])]; !slices.Equal(got, want) {
				t.Fatalf("%v up to %v: got %x, want %x", scores, limit, got, want)
			}
		}
	})
}

func TestMergeAgreesWithASort(t *testing.T) {
	eachSet(t, func(t *testing.T, set kernelSet, random *rand.Rand) {
		for length := range 70 {
			for count := 1; count <= MergeMost; count += 1 + random.IntN(3) {
				total := length + count
				sorted, fresh := paddedRows(t, total+KeySlack, 1, 1, random.Uint64), paddedRows(t, count+KeySlack, 1, 1, random.Uint64)
				gaps := guarded[byte](t, total/4+1)
				slices.Sort(sorted[:length])
				want := slices.Sorted(slices.Values(slices.Concat(sorted[:length], fresh[:count])))
				wantFirst := slices.Index(want, slices.Min(fresh[:count]))
				if first := set.merge(&sorted[0], length, &fresh[0], count, &gaps[0]); first != wantFirst || !slices.Equal(sorted[:total], want) || slices.Max(gaps) > 0 {
					t.Fatalf("%d into %d: first %d, want %d; got %x, want %x; gaps %v", count, length, first, wantFirst, sorted[:total], want, gaps)
				}
			}
		}
	})
}
