package core

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"annpar/core/arena"
	"annpar/core/internal/sample"
	"annpar/core/store"
)

func TestASaveWaitsForASearchThatCanSeeARemovedVector(t *testing.T) {
	eachKind(t, store.L2, func(t *testing.T, ix *Index, byHand func(int) SearchOptions) {
		values := sample.Vectors(1, 200, dim)
		add(t, ix, values, 200, 0)
		g, _ := ix.pin()
		remove(t, ix, []int64{0})

		progress := new(Progress)
		time.AfterFunc(20*time.Millisecond, func() { progress.Cancel.Store(1) })
		if _, err := ix.Save(io.Discard, SaveOptions{Progress: progress}); !errors.Is(err, ErrCancelled) {
			t.Errorf("the save gave %v", err)
		}
		past := new(Index)
		past.current.Store(g)
		if found := find(t, past, values[:dim], with(byHand(100), 1, 0)); found.IDs[0] != 0 || found.Distances[0] != 0 {
			t.Errorf("the earlier search found %v", found)
		}

		g.Release()
		if bytes.Contains(save(t, ix), arena.AsBytes(values[:dim])) {
			t.Error("the file holds the removed vector")
		}
	})
}

func TestWalksMayPassThroughRowsThatAreBeingScrubbed(t *testing.T) {
	eachKind(t, store.Cosine, func(t *testing.T, ix *Index, byHand func(int) SearchOptions) {
		values := sample.Vectors(1, 300, dim)
		add(t, ix, values, 300, 0)
		var done atomic.Bool
		var searcher sync.WaitGroup
		searcher.Go(func() {
			for !done.Load() {
				if found := find(t, ix, values[299*dim:], with(byHand(300), 1, 1)); found.IDs[0] != 299 {
					t.Errorf("a vector found %v, not itself", found)
				}
			}
		})
		for id := range int64(30) {
			remove(t, ix, []int64{id})
			save(t, ix)
		}
		done.Store(true)
		searcher.Wait()
		check(t, ix)
	})
}

// A small add copies its rows to free slots before it links them, and may be cancelled in between.
func TestACancelledAddReachesNoFile(t *testing.T) {
	t.Parallel()
	ix, cancelled := wornIndex(t, 400), sample.Vectors(7, 1, dim)
	w, err := ix.beginWrite()
	if err != nil {
		t.Fatal(err)
	}
	free := make([]uint32, 1)
	w.draft.base.TakeSlots(free, w.txn.Reusable(), w.OldestRead())
	err = w.draft.base.Set(free[0], cancelled, new(store.Buffer))
	w.end()
	if err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(save(t, ix), arena.AsBytes(cancelled)) {
		t.Error("the file holds the vector")
	}
}
