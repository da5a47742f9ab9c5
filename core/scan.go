package core

import (
	"annpar/core/graphindex/walk"
	"annpar/core/parallel"
	"annpar/core/store"
)

// scanPrecision is what a scan should read. On the values themselves it is exact.
func (c *call) scanPrecision() walk.Precision {
	if costs := c.costs(&c.mask); c.Exact || c.matches != nil || costs.floatScan() <= costs.scan(c.width) {
		return walk.Values
	}
	return walk.Codes
}

// scanBudget is the threads for a scan of some queries.
func (c *call) scanBudget(rows int) parallel.Budget {
	budget := c.budget(float64(rows) * c.costs(&c.mask).scan(c.width))
	if c.Threads == 0 && c.rows == 1 && !c.Exact {
		budget.Threads = 1
	}
	budget.Urgent = c.rows == 1 && c.Threads > 1
	return budget
}

// scanAll answers every query by a scan.
func (c *call) scanAll() error {
	shared, precision := *c, c.scanPrecision() // only a scan moves the call to the heap
	outer := c.scanBudget(c.rows)
	inner := outer
	if c.rows >= walk.ScanGroup*outer.Threads {
		inner.Threads = 1
	} else {
		outer.Threads = 1
	}
	return outer.For(c.rows, walk.ScanGroup, func(_, start, end int) (err error) {
		s, requests := takeScratch(), make([]walk.Request, end-start)
		defer s.giveBack(shared.width)
		for i := range requests {
			if requests[i], err = shared.request(s, start+i, i); err != nil {
				return err
			}
			requests[i].Precision = precision
		}
		return s.scan(requests, inner, func(i int, hits []store.Hit) error { return shared.write(start+i, hits) })
	})
}

// scanRest answers a query that walks have not.
func (c *call) scanRest(s *scratch, row int, r *walk.Request) error {
	shared, budget := *c, c.scanBudget(1)
	if c.rows > 1 {
		budget.Threads = 1
	}
	r.K, r.Precision = c.width, max(r.Precision, c.scanPrecision())
	return s.scan([]walk.Request{*r}, budget, func(_ int, hits []store.Hit) error { return shared.write(row, hits) })
}

// scan answers a group of requests in one pass. Those for which codes prove too coarse get a second, on the Values.
func (s *scratch) scan(requests []walk.Request, budget parallel.Budget, answer func(i int, hits []store.Hit) error) error {
	first := &requests[0]
	scanners := []*walk.Scanner{&s.scanner}
	for len(scanners) < budget.Threads {
		other := takeScratch()
		defer other.giveBack(first.K)
		scanners = append(scanners, &other.scanner)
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
	var coarse []walk.Request
	var places []int
	for i := 0; i < len(requests) && err == nil; i++ {
		if found := s.scanner.Finish(i, scanners[1:]); found.Coarse {
			requests[i].Precision = walk.Values
			coarse, places = append(coarse, requests[i]), append(places, i)
		} else {
			err = answer(i, found.Hits)
		}
	}
	if err != nil || coarse == nil {
		return err
	}
	return s.scan(coarse, budget, func(i int, hits []store.Hit) error { return answer(places[i], hits) })
}
