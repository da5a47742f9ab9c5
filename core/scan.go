package core

import (
	"annpar/core/search"
	"annpar/core/store"
)

const (
	// scanGroup queries share each pass over the vectors.
	scanGroup = 16
	// A thread claims this much of the vectors at a time.
	scanPieceBytes = 1 << 20
)

// scan answers the queries exactly.
func (c *call) scan() error {
	shared := *c // only a scan moves the call to the heap
	budget := c.budget(float64(c.rows) * c.scanCost())
	outer, inner := budget, budget
	if c.rows >= scanGroup*budget.Threads {
		inner.Threads = 1
	} else {
		outer.Threads = 1
	}
	return outer.For(c.rows, scanGroup, func(_, start, end int) error {
		c := &shared
		parts := make([]*scratch, inner.Threads)
		for i := range parts {
			parts[i] = takeScratch()
			defer parts[i].giveBack(c.width)
			if err := parts[i].resetBest(end-start, c.width); err != nil {
				return err
			}
		}
		queries, err := c.prepare(parts[0], start, end)
		if err != nil {
			return err
		}
		err = inner.For(c.view.Count, scanPieceBytes/(4*c.view.Width()), func(worker, from, to int) error {
			parts[worker].scanner.Scan(&c.view.Store, from, to, queries, parts[worker].best[:end-start])
			return nil
		})
		for i := 0; i < end-start && err == nil; i++ {
			best := &parts[0].best[i]
			for _, part := range parts[1:] {
				best.Merge(&part.best[i])
			}
			c.write(start+i, best.Settle())
		}
		return err
	})
}

// scanAll answers one prepared query exactly, on this thread.
func (s *scratch) scanAll(view *search.View, query []float32, k int) ([]store.Hit, error) {
	if err := s.resetBest(1, k); err != nil {
		return nil, err
	}
	s.scanner.Scan(&view.Store, 0, view.Count, query, s.best[:1])
	return s.best[0].Settle(), nil
}
