package graphindex

import (
	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/parallel"
	"annpar/core/store"
)

const (
	// From this many rows on, they are answered in an order in which each finds some of its vectors in the cache,
	minOrderedRows = 256
	// if a walk costs more than this for each of their values.
	orderedWalkCost = 60
	// A thread takes a 64th of the rows at a time, and at most so many.
	mostRowsAtOnce = 32
)

// answerBatch spreads the rows over the threads. Those that are left over share the walks.
// Its receiver is a copy, so that only a batch moves a search to the heap.
func (s search) answerBatch(first route) error {
	q := s.query
	budget := q.BudgetFor(float64(q.Count) * s.costOf(first))
	var memory arena.Array[uint32]
	defer memory.Release()
	order := make([]uint32, min(q.Count, minOrderedRows))
	if q.Count > len(order) {
		if err := engine.CheckRanges(engine.InRange("the number of queries", q.Count, 0, engine.MaxVectors)); err != nil {
			return err
		}
		if err := memory.Reserve(q.Count); err != nil {
			return err
		}
		order = memory.Items
	}
	for row := range order {
		order[row] = uint32(row)
	}
	if q.Count >= minOrderedRows && s.costOf(first) > orderedWalkCost*float64(q.Base.Dim) {
		if err := orderByLocality(q, order, budget); err != nil {
			return err
		}
	}
	threads, grain := q.ThreadsPerRow(), min(1+q.Count/64, mostRowsAtOnce)
	return budget.For(q.Count, grain, func(_, start, end int) error {
		return s.answerRows(order[start:end], first, threads)
	})
}

func orderByLocality(q *engine.Query, order []uint32, budget parallel.Budget) error {
	rows := store.Vectors{Metric: q.Base.Metric, Dim: q.Base.Dim}
	defer arena.ReleaseAll(rows.Arrays())
	if err := rows.Grow(q.Count); err != nil {
		return err
	}
	for row := range q.Count {
		if err := rows.Set(uint32(row), q.Row(row), nil); err != nil {
			return q.BadRow(row, err)
		}
	}
	return rows.OrderByLocality(order, budget)
}
