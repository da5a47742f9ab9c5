package lists

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestKeysSortByScore(t *testing.T) {
	inf := float32(math.Inf(1))
	scores := []float32{-inf, -1e30, -1, -1e-45, 0, 1e-45, 1, inf}
	for i, score := range scores {
		key := NewKey(score, 7)
		if key.Score() != score || key.Number() != 7 {
			t.Errorf("the key of %v holds %v and %d", score, key.Score(), key.Number())
		}
		if i > 0 && key <= LastKey(scores[i-1]) {
			t.Errorf("the key of %v is not above those of %v", score, scores[i-1])
		}
	}
	negativeZero := float32(math.Copysign(0, -1))
	if NewKey(negativeZero, 0) != NewKey(0, 0) {
		t.Error("the two zeros have different keys")
	}
	if NewKey(float32(math.NaN()), 0) != NewKey(-inf, 0) {
		t.Error("NaN does not have the lowest key")
	}
}

func TestBringLeast(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		keys := make([]Key, 1+random.IntN(300))
		spread := 1 + random.IntN(500)
		for i := range keys {
			keys[i] = Key(random.IntN(spread))
		}
		sorted := slices.Sorted(slices.Values(keys))
		n := random.IntN(len(keys) + 1)
		bringLeast(keys, n)
		slices.Sort(keys[:n])
		slices.Sort(keys[n:])
		if !slices.Equal(keys, sorted) {
			t.Fatalf("the least %d are not in front", n)
		}
	}
}
