package core

import (
	"errors"
	"io"
	"strings"
	"testing"

	"annpar/core/engine"
	"annpar/core/internal/sample"
	"annpar/core/store"
)

func plantedPanic() error { panic("planted") }

func TestAPanicInAWriteEndsWritesAndSaves(t *testing.T) {
	values := sample.Vectors(1, 200, dim)
	for name, change := range map[string]func(*engine.Txn) error{
		"in place": func(txn *engine.Txn) error {
			return txn.InPlace(func() error {
				txn.RemoveSlot(0)
				return plantedPanic()
			})
		},
		"in a worker": func(txn *engine.Txn) error {
			return txn.Budget.For(8, 1, func(_, _, _ int) error { return plantedPanic() })
		},
	} {
		ix := emptyIndex(t, store.L2)
		add(t, ix, values, 200, 0)
		if err := ix.write(1, WriteOptions{}, change); !errors.Is(err, ErrPanic) || !strings.Contains(err.Error(), "plantedPanic") {
			t.Fatalf("%s: the write gave %v", name, err)
		}
		_, saveErr := ix.Save(io.Discard, SaveOptions{})
		_, removeErr := ix.Remove(span(0, 1), WriteOptions{})
		for _, err := range []error{saveErr, removeErr, addBatch(ix, values, rowsOf(values), WriteOptions{})} {
			if !errors.Is(err, ErrPanic) || !strings.Contains(err.Error(), "planted") {
				t.Errorf("%s: a later call gave %v", name, err)
			}
		}
		if found := find(t, ix, values[:dim], SearchOptions{K: 300}); len(found.IDs) != 200 {
			t.Errorf("%s: a search found %d of 200", name, len(found.IDs))
		}
	}
}

func TestOneProgressServesManyBriefWrites(t *testing.T) {
	t.Parallel()
	ix, options := emptyIndex(t, store.L2), WriteOptions{Progress: &Progress{Brief: 1}}
	add(t, ix, sample.Vectors(1, 2000, dim), 2000, 0)
	if _, err := ix.Remove(span(0, 900), options); err != nil || options.Progress.PutOff != 1 {
		t.Fatalf("put off: %d (%v)", options.Progress.PutOff, err)
	}
	err := ix.KeepUp(options)
	if stats, _ := ix.Stats(); err != nil || stats.Removed != 0 || options.Progress.PutOff != 0 || options.Progress.Brief != 1 {
		t.Errorf("%d removed slots are left; put off: %d; brief: %d (%v)", stats.Removed, options.Progress.PutOff, options.Progress.Brief, err)
	}
}

func TestUpkeepThatLacksMemoryShowsAndIsRetried(t *testing.T) {
	const size = 3200
	ix := emptyLists(t, store.L2, false)
	add(t, ix, sample.Vectors(1, size, dim), size, 0)

	attempts, done, failure := 0, false, ErrNoMemory
	needy := engine.Task{
		IsDue: func(*engine.Txn) bool { return !done },
		Do: func(*engine.Txn) error {
			attempts++
			done = failure == nil
			return failure
		},
	}
	ix.upkeep.setTasks([]engine.Task{needy})

	lacksMemory := func() bool {
		stats, _ := ix.Stats()
		return stats.UpkeepLacksMemory
	}
	for id := range int64(64) {
		remove(t, ix, []int64{id})
	}
	if attempts != 7 || !lacksMemory() {
		t.Errorf("64 writes made %d attempts; the statistics show it: %v", attempts, lacksMemory())
	}
	failure = nil
	add(t, ix, sample.Vectors(2, size/maxIntervalDivisor, dim), size, 0)
	if !done || lacksMemory() {
		t.Errorf("after one large write it is done: %v; the statistics still show it: %v", done, lacksMemory())
	}
}
