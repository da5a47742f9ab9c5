//go:build trials

package main

import (
	"math"
	"slices"

	"annpar/bench/internal/command"
	"annpar/core"
	"annpar/core/graphindex/walk"
)

const k = 100

// A model runs real searches in lockstep, and reads their times off its clocks.
type model struct {
	index     *core.Index
	queries   []float32
	dim, size int
	lockstep  walk.Lockstep
}

func newModel(index *core.Index, queries []float32) *model {
	stats := command.Must(index.Stats())
	m := &model{index: index, queries: queries, dim: stats.Dim, size: stats.Count}
	m.lockstep.Rationed = true
	return m
}

// An outcome is the sums over some queries of the leader's clock, and of the workers that took part.
type outcome struct {
	queries, workersUsed int
	nanoseconds          int
	spent                [partCount]int
}

func (o outcome) microseconds() float64 { return float64(o.nanoseconds) / float64(o.queries) / 1000 }

func (o outcome) share(p part) float64 { return float64(o.spent[p]) / float64(o.nanoseconds) }

func (o outcome) workers() float64 { return float64(o.workersUsed) / float64(o.queries) }

// run makes each query with up to some workers.
func (m *model) run(options core.SearchOptions, workers int) (sum outcome) {
	options.K = k
	options.Threads = workers
	trial := core.Trial{Lockstep: &m.lockstep}
	results := core.Results{IDs: make([]int64, k), Distances: make([]float32, k)}
	for query := range slices.Chunk(m.queries, m.dim) {
		t := newTimeline()
		m.lockstep.Observe = t.observe
		command.Must(m.index.SearchOnTrial(trial, query, m.dim, options, results))
		m.lockstep.Finish()
		sum.queries++
		sum.workersUsed += t.workersUsed
		sum.nanoseconds += t.leader().now
		for p, nanoseconds := range t.leader().spent {
			sum.spent[p] += nanoseconds
		}
	}
	return sum
}

// efFor is about the ef at which one worker takes so long, to two digits.
func (m *model) efFor(microseconds float64) int {
	ef := 10.0 * k
	for range 4 {
		taken := m.run(core.SearchOptions{Ef: int(ef)}, 1).microseconds()
		ef = max(min(ef*microseconds/taken, float64(m.size)), k)
	}
	unit := math.Pow10(int(math.Log10(ef)) - 1)
	return int(math.Round(ef/unit) * unit)
}
