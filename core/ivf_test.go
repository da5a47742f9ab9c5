package core

import (
	"errors"
	"runtime"
	"slices"
	"testing"

	"annpar/core/arena"
	"annpar/core/internal/sample"
	"annpar/core/store"
)

func TestThreadsOnOneQueryFindWhatOneDoes(t *testing.T) {
	const rows, k = 3000, 300
	ix := emptyLists(t, store.L2, false)
	add(t, ix, sample.Vectors(1, rows, dim), rows, 0)
	for query := range slices.Chunk(sample.Vectors(2, 20, dim), dim) {
		alone, shared := find(t, ix, query, SearchOptions{K: k, Probes: 30}), find(t, ix, query, SearchOptions{K: k, Probes: 30, Threads: 32})
		if !slices.Equal(alone.IDs, shared.IDs) {
			t.Fatalf("one thread found %v, and many %v", alone.IDs, shared.IDs)
		}
	}
}

func TestOldBlocksOutlastTheSearchesInThem(t *testing.T) {
	t.Parallel()
	ix := emptyLists(t, store.L2, false)
	add(t, ix, sample.Vectors(1, 1000, dim), 1000, 0)
	reader, _ := ix.pin()
	used := func() int64 { return ix.current.Load().lists.Used }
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
		ix, progress := emptyLists(t, store.Cosine, true), new(Progress)
		add(t, ix, values[:loaded*dim], max(loaded, 1), 0)
		go func() {
			for progress.Done.Load() == 0 {
				runtime.Gosched()
			}
			progress.Cancel.Store(1)
		}()
		err := addBatch(ix, values[loaded*dim:], rowsOf(values[loaded*dim:]), WriteOptions{Progress: progress})
		if err != nil && !errors.Is(err, ErrCancelled) {
			t.Fatal(err)
		}
		check(t, ix)
		live := ix.current.Load().Live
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
