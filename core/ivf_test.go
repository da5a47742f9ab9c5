package core

import (
	"slices"
	"testing"
	"time"

	"annpar/core/arena"
	"annpar/core/internal/sample"
	"annpar/core/parallel"
	"annpar/core/store"
)

func TestThreadsOnOneQueryFindWhatOneDoes(t *testing.T) {
	const rows, k = 3000, 300
	ix := emptyLists(t, store.L2, false)
	add(t, ix, sample.Vectors(1, rows, dim), rows, 0)
	untilHelped(t, func() {
		for query := range slices.Chunk(sample.Vectors(2, 20, dim), dim) {
			alone := find(t, ix, query, SearchOptions{K: k, Probes: 30})
			parallel.SpareCores(true) // so short a search gets helpers only as one of a loop, and this looks like one
			shared := find(t, ix, query, SearchOptions{K: k, Probes: 30, Threads: 32})
			if !slices.Equal(alone.IDs, shared.IDs) {
				t.Fatalf("one thread found %v, and many %v", alone.IDs, shared.IDs)
			}
		}
	})
}

// untilHelped repeats searches until a helper has taken part. On a busy machine they may run alone for a while.
func untilHelped(t *testing.T, searches func()) {
	t.Helper()
	before, deadline := parallel.JobsDone(), time.Now().Add(time.Minute)
	searches()
	for parallel.CPUs > 1 && parallel.JobsDone() == before {
		if time.Now().After(deadline) {
			t.Fatal("no helper ever took part")
		}
		searches()
	}
}

func TestOldBlocksOutlastTheSearchesInThem(t *testing.T) {
	t.Parallel()
	ix := emptyLists(t, store.L2, false)
	add(t, ix, sample.Vectors(1, 1000, dim), 1000, 0)
	reader, _ := ix.pin()
	used := func() int64 { return ix.current.Load().ivf.Lists.Used }
	fresh := used()
	for part := range 10 {
		add(t, ix, sample.Vectors(uint64(2+part), 90, dim), 90, 0)
	}
	held := used()
	reader.Release()
	if err := ix.KeepUp(WriteOptions{}); err != nil || held-used() < fresh/2 {
		t.Errorf("%d bytes were used at first, %d beside a reader and %d after it: %v", fresh, held, used(), err)
	}
}

func TestACancelledAddLeavesSoundLists(t *testing.T) {
	values := sample.Vectors(1, 3000, dim)
	for _, loaded := range []int{0, 500, 2500} { // the first lists, new ones, and inserts
		ix := cancelledAdd(t, func() *Index { return emptyLists(t, store.Cosine, true) }, values, loaded)
		check(t, ix)
		live := ix.current.Load().base.Live
		if stored := make([]float32, live*dim); ix.Get(span(0, live), dim, stored) != nil || !slices.Equal(stored, values[:live*dim]) {
			t.Errorf("the %d vectors that were kept are no prefix", live)
		}
	}
}

func TestListsLeakNothing(t *testing.T) {
	life := func() {
		ix := emptyLists(t, store.InnerProduct, true)
		add(t, ix, sample.Vectors(1, 600, dim), 100, 1)
		remove(t, ix, span(0, 300))
		twin := load(t, save(t, ix))
		twin.Close()
		ix.Close()
	}
	life() // which leaves the working memory that indexes share
	before := arena.InUse()
	for range 20 {
		life()
	}
	if more := arena.InUse() - before; more >= 20 {
		t.Errorf("%d more regions are in use", more)
	}
}
