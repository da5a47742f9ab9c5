package arena

import (
	"errors"
	"math"
	"testing"
)

func grow(t *testing.T, a *Array[uint32], n int) {
	t.Helper()
	filled := len(a.Items)
	if err := a.Grow(n); err != nil {
		t.Fatal(err)
	}
	for i := filled; i < n; i++ {
		a.Items[i] = uint32(i)
	}
}

func checkItems(t *testing.T, a Array[uint32], n int) {
	t.Helper()
	if len(a.Items) != n {
		t.Fatalf("%d items, want %d", len(a.Items), n)
	}
	for i, item := range a.Items {
		if item != uint32(i) {
			t.Fatalf("item %d of %d is %d", i, n, item)
		}
	}
}

func TestViewsOutliveGrowth(t *testing.T) {
	before := InUse()
	var array Array[uint32]
	views := map[int]Array[uint32]{}
	for n := 1; n < 2<<20; n = n*3/2 + 1 {
		grow(t, &array, n)
		array.Retain()
		views[n] = array
	}
	array.Release()
	for n, view := range views {
		checkItems(t, view, n)
		view.Release()
	}
	if leaked := InUse() - before; leaked != 0 {
		t.Errorf("%d regions leaked", leaked)
	}
}

func TestDetachedChangesReachNoOtherView(t *testing.T) {
	var array Array[uint32]
	grow(t, &array, 100)
	array.Retain()
	view := array
	defer view.Release()
	defer array.Release()
	if err := array.Detach(); err != nil {
		t.Fatal(err)
	}
	checkItems(t, array, 100)
	clear(array.Items)
	checkItems(t, view, 100)
}

func TestTrimKeepsItemsAndAllowsGrowth(t *testing.T) {
	var array Array[uint32]
	defer array.Release()
	grow(t, &array, 300_000)
	longer := array
	longer.Retain()
	grow(t, &longer, 2_000_000)
	longer.Release()
	array.Trim()
	grow(t, &array, 1_500_000)
	checkItems(t, array, 1_500_000)
}

func TestFailedGrowthChangesNothing(t *testing.T) {
	var array Array[uint32]
	defer array.Release()
	grow(t, &array, 10)
	for _, n := range []int{1 << 50, math.MaxInt} {
		if err := array.Grow(n); !errors.Is(err, ErrNoMemory) {
			t.Errorf("growing to %d gave %v", n, err)
		}
		checkItems(t, array, 10)
	}
}
