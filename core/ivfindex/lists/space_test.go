package lists

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSpaceAgreesWithABitmap(t *testing.T) {
	const size = 640
	random, space, taken := rand.New(rand.NewPCG(1, 1)), NewSpace(size), make([]bool, size)
	var out []Extent
	mark := func(e Extent, as bool) {
		for unit := e.Start; unit < e.end(); unit++ {
			if taken[unit] == as {
				t.Fatalf("unit %d of %v was handed out or freed twice", unit, e)
			}
			taken[unit] = as
		}
	}
	for range 20_000 {
		units, lowest := 1+random.IntN(30), 0
		for lowest+units <= size && slices.Contains(taken[lowest:lowest+units], true) {
			lowest++
		}
		switch step := random.IntN(4); {
		case step < 2 && len(out) > 0:
			i := random.IntN(len(out))
			space.Give(out[i])
			mark(out[i], false)
			out = slices.Delete(out, i, i+1)
		default:
			returns := step == 3
			fits := lowest+units <= size && (returns || int(space.Usage().Used/UnitBytes)+units <= size-size/spareDivisor)
			if e, got := space.Take(units, returns); got != fits || got && e != (Extent{uint32(lowest), uint32(units)}) {
				t.Fatalf("taking %d gave %v; the lowest gap is at %d", units, e, lowest)
			} else if got {
				mark(e, true)
				out = append(out, e)
			}
		}
	}
}

func TestKeysSortByScore(t *testing.T) {
	inf := float32(math.Inf(1))
	scores := []float32{-inf, -1e30, -1, -1e-45, 0, 1e-45, 1, inf}
	for i, score := range scores {
		if key := NewKey(score, 7); key.Score() != score || key.Number() != 7 || i > 0 && key <= LastKey(scores[i-1]) {
			t.Errorf("%v has the key %x", score, key)
		}
	}
	if negativeZero := float32(math.Copysign(0, -1)); NewKey(negativeZero, 0) != NewKey(0, 0) || NewKey(inf-inf, 0) != NewKey(-inf, 0) {
		t.Error("a zero or NaN has the wrong key")
	}
}

func TestBringLeast(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		keys, spread := make([]Key, 1+random.IntN(300)), 1+random.IntN(500)
		for i := range keys {
			keys[i] = Key(random.IntN(spread))
		}
		n, sorted := random.IntN(len(keys)+1), slices.Sorted(slices.Values(keys))
		bringLeast(keys, n)
		slices.Sort(keys[:n])
		if slices.Sort(keys[n:]); !slices.Equal(keys, sorted) {
			t.Fatalf("the least %d are not in front", n)
		}
	}
}
