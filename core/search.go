package core

import (
	"cmp"
	"math"
	"time"

	"annpar/core/effort"
	"annpar/core/graphindex/walk"
	"annpar/core/parallel"
	"annpar/core/store"
)

// SearchOptions say how to search. The zero value of each but K is its default.
type SearchOptions struct {
	K      int
	Recall float64 // the mean recall to aim for
	Ef     int     // the length of the queue instead; an unfiltered search then always walks
	Probes int     // the same for an IVF index: how many lists to scan, or more until there are K results
	Exact  bool
	// Timeout is how long to wait for one of a GPU's streams. 0 is for ever, and less is not at all.
	Timeout time.Duration
	Threads int  // an upper limit; by default all for a batch or an exact search, else one
	Merging bool // threads that share a query deal and merge their queues, as in iQAN's paper
	Filter  *store.Filter
	// Unrounded gives -dot in place of 1 - dot under inner product, so that results can be merged in their true order.
	Unrounded bool
	// FirstRow is the number of the first query in messages, for a batch passed in parts.
	FirstRow int
	*Progress
	Trial
}

// A Trial changes a search for the sake of a benchmark.
type Trial struct {
	Ablation  walk.Ablation
	Precision walk.Precision
	// Lockstep, if set, drives Threads workers on the calling thread, for one query at a time.
	Lockstep *walk.Lockstep
}

// Results are where a search writes: a row for each query, K apart.
type Results struct {
	IDs       []int64
	Distances []float32
}

// A call is one Search or Within.
type call struct {
	SearchOptions
	*generation
	queries   []float32
	dim, rows int

	mask  store.Mask
	width int     // the most results for a query
	bound float32 // the highest score of one

	walkStandard effort.Standard

	// A GPU's rows come too fast for many threads to count each as progress.
	countsInParts bool

	results Results
	matches *Matches // in place of results, for Within
}

// Search finds the nearest vectors to each query of dim values. It returns how
// many there are in each row of results: K, or fewer if no more match.
func (ix *Index) Search(queries []float32, dim int, options SearchOptions, results Results) (width int, err error) {
	c := call{SearchOptions: options, queries: queries, dim: dim, results: results}
	err = c.run(ix)
	return c.width, err
}

func (c *call) check() error {
	byHand := max(c.Ef, c.Probes) > 0
	switch {
	case c.K < 1 || min(c.Ef, c.Probes, c.Threads) < 0:
		return Invalid("k is %d, ef %d, probes %d and threads %d; expected k at least 1, and none below 0", c.K, c.Ef, c.Probes, c.Threads)
	case c.isIVF && c.Ef > 0 || !c.isIVF && c.Probes > 0:
		return Invalid("ef is for a graph index, and probes for an IVF index")
	case !(c.Recall >= 0 && c.Recall <= 1):
		return Invalid("recall is %v; expected more than 0 and at most 1", c.Recall)
	case c.Recall > 0 && byHand || c.Exact && (c.Recall > 0 || byHand):
		return Invalid("expected at most one of recall, ef, probes and exact")
	}
	return nil
}

func (c *call) run(ix *Index) (err error) {
	if c.generation, err = ix.pin(); err != nil {
		return err
	}
	defer c.generation.Release()
	if err := cmp.Or(checkWidth("queries", c.dim, c.Dim), c.check()); err != nil {
		return err
	}
	parallel.Enter()
	defer parallel.Leave()
	if c.mask, err = c.Filter.Mask(&c.Store, c.Progress); err != nil {
		return err
	}
	defer c.mask.Release()
	c.rows, c.width, c.bound = len(c.queries)/c.dim, min(c.K, c.Matching(&c.mask)), store.Unbounded
	c.Recall, c.Exact = cmp.Or(c.Recall, effort.DefaultRecall), c.Exact || c.Recall == 1
	if c.matches != nil {
		c.bound = c.Metric.Bound(c.matches.radius)
	}
	if c.width == 0 {
		return checkQueries(c.Metric, c.queries, c.dim, c.FirstRow)
	}
	if c.isIVF {
		return c.probeAll()
	}
	return c.walkAll()
}

// budget is the threads for work of the given cost.
func (c *call) budget(cost float64) parallel.Budget {
	worthwhile := 1 + int(min(cost/threadCost, math.MaxInt32))
	return parallel.Budget{Threads: min(allowedThreads(c.Threads), worthwhile), Progress: c.Progress}
}

// request is the search for one row, whose query it checks and pads into the scratch at a place in a group.
func (c *call) request(s *scratch, row, place int) (walk.Request, error) {
	if err := s.queries.Reserve(walk.ScanGroup * c.Width()); err != nil {
		return walk.Request{}, err
	}
	query := s.queries.Items[place*c.Width():][:c.Width()]
	if err := c.Metric.PrepareQuery(query, c.queries[row*c.dim:][:c.dim]); err != nil {
		return walk.Request{}, badQuery(c.FirstRow+row, err)
	}
	return walk.Request{
		View: &c.View, Lease: c.generation, Mask: c.mask, Query: query, K: c.width, Bound: c.bound, Precision: max(c.precisionOn(&c.View), c.Precision),
		Progress: c.Progress, Merging: c.Merging, Ablation: c.Ablation,
	}, nil
}

func badQuery(row int, fault error) error { return Invalid("queries row %d %v", row, fault) }

func checkQueries(metric store.Metric, queries []float32, dim, firstRow int) error {
	padded := make([]float32, store.PaddedWidth(dim))
	for row := range len(queries) / dim {
		if err := metric.PrepareQuery(padded, queries[row*dim:][:dim]); err != nil {
			return badQuery(firstRow+row, err)
		}
	}
	return nil
}

// isExact reports whether a hit is a copy of the query, which nothing can beat.
func (c *call) isExact(hit store.Hit) bool {
	return c.Metric != store.InnerProduct && c.Metric.Distance(hit.Score) == 0
}

func (c *call) reported(score float32) float32 {
	if c.Unrounded && c.Metric == store.InnerProduct {
		return score
	}
	return c.Metric.Distance(score)
}

func (c *call) write(row int, hits []store.Hit) error {
	if err := c.Err(); err != nil {
		return err
	}
	if !c.countsInParts {
		c.Advance(1)
	}
	if c.matches != nil {
		return c.matches.add(row, hits, c)
	}
	hits, err := c.withoutUnderflow(row, hits)
	if err != nil {
		return err
	}
	ids, distances := c.results.IDs[row*c.K:][:c.width], c.results.Distances[row*c.K:][:c.width]
	for i, hit := range hits[:c.width] {
		ids[i], distances[i] = hit.ID, c.reported(hit.Score)
	}
	return nil
}
