package core

import (
	"math"

	"annpar/core/search"
	"annpar/core/store"
	"annpar/core/team"
)

// SearchOptions say how to search. The zero value of each but K is its default.
type SearchOptions struct {
	K       int
	Ef      int // the length of the queue; if set, the graph is always walked
	Threads int // an upper limit; by default all for a batch or a scan, else one
	Exact   bool
	// FirstRow is the number of the first query in messages, for a batch passed in parts.
	FirstRow int
	*Progress
}

// Results are where a search writes: a row for each query, K apart.
type Results struct {
	IDs       []int64
	Distances []float32
}

// DefaultEf is generous, since a caller who sets no effort expects the right answer.
func DefaultEf(k int) int { return 2*k + 200 }

// A call is one Search.
type call struct {
	SearchOptions
	Results
	view    *search.View
	queries []float32
	rows    int
	width   int // of the results
}

// Search finds the nearest vectors to each query of dim values. It returns how
// many there are in each row of results: K, or fewer if the index has no more.
func (ix *Index) Search(queries []float32, dim int, options SearchOptions, results Results) (width int, err error) {
	g, err := ix.pin()
	if err != nil {
		return 0, err
	}
	defer g.unpin()
	if err := checkWidth("queries", dim, g.Dim); err != nil {
		return 0, err
	}
	if options.K < 1 || options.Ef < 0 || options.Threads < 0 {
		return 0, Invalid("k is %d, ef %d and threads %d; expected at least 1, 0 and 0", options.K, options.Ef, options.Threads)
	}
	team.Enter()
	defer team.Leave()
	c := call{options, results, g.View, queries, len(queries) / dim, min(options.K, g.Count)}
	switch {
	case c.width == 0:
		err = c.checkQueries()
	case c.Exact || c.Ef == 0 && c.scanIsCheaper():
		err = c.scan()
	case c.rows == 1:
		err = c.walk(0, 1, c.Threads)
	default:
		err = c.walkBatch()
	}
	return c.width, err
}

func (c *call) ef() int {
	if c.Ef == 0 {
		return min(DefaultEf(c.width), c.view.Count)
	}
	return min(max(c.Ef, c.width), c.view.Count)
}

// Rough fixed costs in nanoseconds. They steer choices that must repeat, so no clock may.
const (
	scanRowCost  = 2
	scanByteCost = 0.03
	walkRowCost  = 10
	walkByteCost = 0.08
	missCost     = 15 // more for each row, once a walk's memory is past cacheBytes
	cacheBytes   = 16 << 20
	// A walk scores about rowsToArrive + ef·rowsPerExpand rows.
	rowsToArrive  = 200
	rowsPerExpand = 12
	// A walk is shared from sharedCost on, or from wakeUpCost if the helpers sleep.
	sharedCost = 120_000
	wakeUpCost = 250_000
	// Each of its threads gets at least this much to do, and this much of the queue.
	workerCost = 25_000
	workerBeam = 16
	// threadCost is the least work that repays starting a thread.
	threadCost = 100_000
)

func (c *call) scanCost() float64 {
	return float64(c.view.Count) * (scanRowCost + scanByteCost*float64(4*c.view.Width()))
}

func (c *call) walkCost() float64 {
	rowBytes := 4 * c.view.Width()
	if c.view.Codes.Ready() {
		rowBytes = c.view.Codes.Width
	}
	rowCost := walkRowCost + walkByteCost*float64(rowBytes)
	if c.view.Count*(rowBytes+4*c.view.Graph.Degree) > cacheBytes {
		rowCost += missCost
	}
	return float64(min(rowsToArrive+c.ef()*rowsPerExpand, c.view.Count)) * rowCost
}

func (c *call) scanIsCheaper() bool { return c.scanCost() < c.walkCost() || c.ef() == c.view.Count }

// budget is the threads for work of the given cost.
func (c *call) budget(cost float64) team.Budget {
	worthwhile := 1 + int(min(cost/threadCost, math.MaxInt32))
	return team.Budget{Threads: min(allowedThreads(c.Threads), worthwhile), Progress: c.Progress}
}

func (c *call) walkBatch() error {
	shared := *c // only a batch moves the call to the heap
	inner := min(c.Threads, team.CPUs) / max(c.rows, 1)
	return c.budget(float64(c.rows)*c.walkCost()).For(c.rows, 1+min(c.rows/256, 7), func(_, start, end int) error {
		return shared.walk(start, end, inner)
	})
}

// walk answers queries start to end, each on up to threads threads.
func (c *call) walk(start, end, threads int) error {
	s := takeScratch()
	defer s.giveBack(c.ef())
	for row := start; row < end; row++ {
		query, err := c.prepare(s, row, row+1)
		if err != nil {
			return err
		}
		hits, err := s.searcher.Search(search.Request{View: c.view, Query: query, K: c.width, Ef: c.ef(), Workers: c.workers(threads)})
		if err == nil && len(hits) < c.width {
			hits, err = s.scanAll(c.view, query, c.width)
		}
		if err != nil {
			return err
		}
		c.write(row, hits)
	}
	return nil
}

// workers is how many of the allowed threads are worth putting on one walk just now.
func (c *call) workers(threads int) int {
	if threads < 2 {
		return 1
	}
	cost := c.walkCost()
	if cost < sharedCost {
		return 1
	}
	return max(1, min(threads, search.MaxWorkers, c.ef()/workerBeam, int(cost/workerCost), 1+team.SpareCores(cost >= wakeUpCost)))
}

// prepare returns queries start to end, checked and padded.
func (c *call) prepare(s *scratch, start, end int) ([]float32, error) {
	dim := len(c.queries) / c.rows
	width := store.PaddedWidth(dim)
	if err := s.queries.Scratch((end - start) * width); err != nil {
		return nil, err
	}
	for row := start; row < end; row++ {
		if err := c.view.Metric.PrepareQuery(s.queries.Items[(row-start)*width:][:width], c.queries[row*dim:][:dim]); err != nil {
			return nil, Invalid("queries row %d %v", c.FirstRow+row, err)
		}
	}
	return s.queries.Items[:(end-start)*width], nil
}

func (c *call) checkQueries() error {
	s := takeScratch()
	defer s.giveBack(0)
	for row := range c.rows {
		if _, err := c.prepare(s, row, row+1); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) write(row int, hits []store.Hit) {
	ids, distances := c.IDs[row*c.K:][:c.width], c.Distances[row*c.K:][:c.width]
	for i, hit := range hits {
		ids[i], distances[i] = hit.ID, c.view.Metric.Distance(hit.Score)
	}
	c.Advance(1)
}
