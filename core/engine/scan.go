package engine

import (
	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/store"
	"annpar/core/vectors"
)

// A scanMemory is what one thread needs to scan for a group of queries.
type scanMemory struct {
	scanner vectors.Scanner
	queries arena.Array[float32] // prepared and padded
}

var scanPool = NewScratchPool(func(m *scanMemory) {
	m.scanner.Release()
	m.queries.Release()
})

// ScanAll answers every row by a scan.
func (q *Query) ScanAll() error {
	// The threads take a group of rows each if there are enough. Otherwise they share the vectors.
	overGroups := q.scanBudget(q.Count)
	overVectors := overGroups
	if q.Count >= vectors.ScanGroup*overGroups.Threads {
		overVectors.Threads = 1
	} else {
		overGroups.Threads = 1
	}
	precision := q.scanPrecision()
	return overGroups.For(q.Count, vectors.ScanGroup, func(_, start, end int) error {
		return q.scanRows(start, end, precision, overVectors)
	})
}

// ScanRow answers a row that the kind has given up on. It reads nothing coarser than a precision.
func (q *Query) ScanRow(row int, coarsest vectors.Precision) error {
	budget := q.scanBudget(1)
	if q.Count > 1 {
		budget.Threads = 1
	}
	return q.scanRows(row, row+1, max(coarsest, q.scanPrecision()), budget)
}

// ScanCosts are for one row.
func (q *Query) ScanCosts() ScanCosts { return q.Base.ScanCosts(&q.Mask) }

// scanPrecision is what a scan should read. On the values themselves it is exact.
func (q *Query) scanPrecision() vectors.Precision {
	costs := q.ScanCosts()
	if q.Options.Exact || q.HasRadius() || costs.ExactScan() <= costs.Scan(q.K) {
		return vectors.Values
	}
	return vectors.Codes
}

// scanBudget is the threads for a scan of some rows.
func (q *Query) scanBudget(rows int) parallel.Budget {
	budget := q.BudgetFor(float64(rows) * q.ScanCosts().Scan(q.K))
	isSingle := q.Count == 1
	if isSingle && q.Options.Threads == 0 && !q.Options.Exact {
		budget.Threads = 1
	}
	budget.Urgent = isSingle && q.Options.Threads > 1
	return budget
}

// scanRows answers up to a group of rows.
func (q *Query) scanRows(start, end int, precision vectors.Precision, budget parallel.Budget) error {
	scratch := scanPool.Take()
	defer scanPool.GiveBack(scratch, q.K)
	memory, width := &scratch.Memory, q.Base.Width()
	if err := memory.queries.Reserve(vectors.ScanGroup * width); err != nil {
		return err
	}
	requests := make([]vectors.Request, end-start)
	for i := range requests {
		request, err := q.Request(start+i, memory.queries.Items[i*width:][:width])
		if err != nil {
			return err
		}
		request.Precision = precision
		requests[i] = request
	}
	return memory.scan(requests, budget, func(i int, hits []store.Hit) error { return q.Answer(start+i, hits) })
}

// scan answers a group of requests in one pass. Those for which the codes prove too coarse get a second pass,
// and their Precision becomes Values.
func (m *scanMemory) scan(requests []vectors.Request, budget parallel.Budget, answer func(i int, hits []store.Hit) error) error {
	first := &requests[0]
	scanners := []*vectors.Scanner{&m.scanner}
	for len(scanners) < budget.Threads {
		other := scanPool.Take()
		defer scanPool.GiveBack(other, first.K)
		scanners = append(scanners, &other.Memory.scanner)
	}
	for _, scanner := range scanners {
		if err := scanner.Start(requests); err != nil {
			return err
		}
	}
	err := budget.For(first.View.Extent(&first.Mask), first.View.Grain()*4, func(worker, start, end int) error {
		scanners[worker].Scan(start, end)
		return nil
	})
	if err != nil {
		return err
	}

	var repeated []vectors.Request
	var places []int
	for i := range requests {
		found := m.scanner.Finish(i, scanners[1:])
		if found.Coarse {
			requests[i].Precision = vectors.Values
			repeated = append(repeated, requests[i])
			places = append(places, i)
		} else if err := answer(i, found.Hits); err != nil {
			return err
		}
	}
	if len(repeated) == 0 {
		return nil
	}
	return m.scan(repeated, budget, func(i int, hits []store.Hit) error { return answer(places[i], hits) })
}
