package sortkey

import (
	"math"
	"math/rand/v2"
	"testing"

	"annpar/core/simd"
)

func TestScoreUndoesKey(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 10_000 {
		bits := random.Uint32()
		key := simd.Key(random.Uint32()>>1, math.Float32frombits(bits))
		if got := math.Float32bits(Score(key)); got != bits {
			t.Fatalf("the score %#x came back as %#x", bits, got)
		}
	}
}
