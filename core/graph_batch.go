package core

import (
	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/store"
)

const (
	// From this many queries on, they are answered in an order in which each finds some of its rows in the cache,
	minOrderedRows = 256
	// if a walk costs more than this for each of their values.
	orderedWalkCost = 60
)

// walkBatch spreads the queries over the threads, and those left over go inside the queries.
func (c *call) walkBatch(first route) error {
	shared := *c // only a batch moves the call to the heap
	inner, budget := min(c.Threads, parallel.CPUs)/max(c.rows, 1), c.budget(float64(c.rows)*c.cost(first))
	var memory arena.Array[uint32]
	defer memory.Release()
	order := make([]uint32, min(c.rows, minOrderedRows))
	if c.rows > len(order) {
		if err := checkRange("the number of queries", c.rows, 0, MaxVectors); err != nil {
			return err
		}
		if err := memory.Reserve(c.rows); err != nil {
			return err
		}
		order = memory.Items
	}
	for row := range order {
		order[row] = uint32(row)
	}
	if c.rows >= minOrderedRows && c.cost(first) > orderedWalkCost*float64(c.dim) {
		if err := c.orderQueries(order, budget); err != nil {
			return err
		}
	}
	return budget.For(c.rows, 1+min(c.rows/64, 31), func(_, start, end int) error { return shared.walk(order[start:end], first, inner) })
}

func (c *call) orderQueries(order []uint32, budget parallel.Budget) error {
	queries := store.Vectors{Metric: c.Metric, Dim: c.dim}
	defer queries.Rows.Release()
	defer queries.Scales.Release()
	if err := queries.Grow(c.rows); err != nil {
		return err
	}
	for row := range c.rows {
		if err := queries.Set(uint32(row), c.queries[row*c.dim:][:c.dim], nil); err != nil {
			return badQuery(c.FirstRow+row, err)
		}
	}
	return queries.OrderByLocality(order, budget)
}
