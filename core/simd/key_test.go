package simd

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestKeyScoreUndoesKey(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 10_000 {
		bits := random.Uint32()
		key := Key(random.Uint32()>>1, math.Float32frombits(bits))
		if got := math.Float32bits(KeyScore(key)); got != bits {
			t.Fatalf("the score %#x came back as %#x", bits, got)
		}
	}
}
