//go:build trials

package main

import (
	"math/rand/v2"
	"testing"

	"annpar/bench/internal/command"
	"annpar/core"
	"annpar/core/graphindex/walk"
)

const rows, dim = 8000, 16

func vectors(seed uint64, count int) []float32 {
	random := rand.New(rand.NewPCG(seed, 0))
	values := make([]float32, count*dim)
	for i := range values {
		values[i] = random.Float32()
	}
	return values
}

func TestTheModelRepeatsAndItsPartsAddUp(t *testing.T) {
	index := command.Must(core.New(core.Config{Degree: 16, EfConstruction: 32}))
	defer index.Close()
	if err := index.Add(vectors(1, rows), core.Batch{Rows: rows, Dim: dim}, make([]int64, rows), core.WriteOptions{}); err != nil {
		t.Fatal(err)
	}
	options, queries := core.SearchOptions{Ef: 1000}, vectors(2, 5)
	used := newModel(index, queries)
	used.lockstep.Rationed = false
	defer used.lockstep.Release()
	for _, workers := range []int{16, 1, 2, 5} {
		fresh := newModel(index, queries)
		fresh.lockstep.Rationed = false
		got := fresh.run(options, workers)
		fresh.lockstep.Release()
		if again := used.run(options, workers); again != got {
			t.Errorf("%d workers gave %+v, and then %+v", workers, got, again)
		}
		if got.workers() != float64(workers) {
			t.Errorf("%v of %d workers took part", got.workers(), workers)
		}
		total := 0
		for p, nanoseconds := range got.spent {
			total += nanoseconds
			if expected := workers > 1 || part(p) == serialStart; expected != (nanoseconds > 0) {
				t.Errorf("%d workers spent %d ns on %s", workers, nanoseconds, partNames[p])
			}
		}
		if total != got.nanoseconds {
			t.Errorf("the parts of %d workers add up to %d ns of %d", workers, total, got.nanoseconds)
		}
	}
}

func TestARoundLastsAsLongAsItsSlowestWorker(t *testing.T) {
	line := newTimeline()
	for _, e := range []walk.Event{
		{Action: walk.Dealt},
		{Action: walk.Joined},
		{Action: walk.Joined, Worker: 1},
		{Action: walk.Posted},
		{Action: walk.Posted, Worker: 1, Work: walk.Work{Rows: 1000}},
		{Action: walk.Collected, Lines: 1},
	} {
		line.observe(e)
	}
	if got, want := line.leader().now, line.clocks[1].now+missCost; got != want {
		t.Errorf("the leader went on at %d ns; expected %d", got, want)
	}
}
