package lists

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSpaceAgreesWithABitmap(t *testing.T) {
	const size = 640
	random := rand.New(rand.NewPCG(1, 1))
	space := NewSpace(size)
	isTaken := make([]bool, size)
	var held []Extent
	mark := func(e Extent, as bool) {
		for unit := e.Start; unit < e.end(); unit++ {
			if isTaken[unit] == as {
				t.Fatalf("unit %d of %v was handed out or freed twice", unit, e)
			}
			isTaken[unit] = as
		}
	}
	for range 20_000 {
		if len(held) > 0 && random.IntN(2) == 0 {
			i := random.IntN(len(held))
			space.Give(held[i])
			mark(held[i], false)
			held = slices.Delete(held, i, i+1)
			continue
		}
		units := 1 + random.IntN(30)
		mayUseSpare := random.IntN(2) == 0
		lowest := 0
		for lowest+units <= size && slices.Contains(isTaken[lowest:lowest+units], true) {
			lowest++
		}
		leavesSpare := int(space.Usage().Used/UnitBytes)+units <= size-size/spareDivisor
		shouldFit := lowest+units <= size && (mayUseSpare || leavesSpare)

		taken, fits := space.Take(units, mayUseSpare)
		if fits != shouldFit || fits && taken != (Extent{uint32(lowest), uint32(units)}) {
			t.Fatalf("taking %d gave %v; the lowest gap is at %d", units, taken, lowest)
		}
		if fits {
			mark(taken, true)
			held = append(held, taken)
		}
	}
}
