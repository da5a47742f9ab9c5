package core

import (
	"math"
	"sync"

	"annpar/core/engine"
	"annpar/core/store"
)

type (
	// SearchOptions say how to search. The zero value of each but K is its default.
	SearchOptions = engine.SearchOptions
	// Results are where a search writes: a row for each query, SearchOptions.K apart.
	Results = engine.Results
	// Matches are the vectors within a radius of each of some queries. They must be closed.
	Matches = engine.Matches
	// A Filter allows a search only some ids, or all but those.
	Filter = store.Filter
)

// NewFilter makes a filter that allows only some ids, or with exclude all others. It must be closed.
func NewFilter(ids []int64, exclude bool) (*Filter, error) { return store.NewFilter(ids, exclude) }

// A query escapes to the heap through engine.Kind. The pool spares each search that allocation.
var queryPool = sync.Pool{New: func() any { return new(engine.Query) }}

// Search finds the nearest vectors to each query of dim values. It returns how
// many there are in each row of results: options.K, or fewer if no more match.
func (ix *Index) Search(queries []float32, dim int, options SearchOptions, results Results) (k int, err error) {
	return ix.run(engine.Query{Options: options, Rows: queries, Results: results}, dim)
}

// Within finds the vectors at a distance of at most radius from each query. options.K is not used.
func (ix *Index) Within(queries []float32, dim int, radius float64, options SearchOptions) (*Matches, error) {
	if math.IsNaN(radius) || options.Ef != 0 || options.Probes != 0 {
		return nil, Invalid("radius is %v; expected a number, and neither ef nor probes", radius)
	}
	matches, err := engine.NewMatches(len(queries)/max(dim, 1), radius)
	if err != nil {
		return nil, err
	}
	options.K = MaxVectors
	if _, err := ix.run(engine.Query{Options: options, Rows: queries, Matches: matches}, dim); err != nil {
		matches.Close()
		return nil, err
	}
	return matches, nil
}

// run answers a query from the current generation, and returns its K.
func (ix *Index) run(asked engine.Query, dim int) (k int, err error) {
	g, err := ix.pin()
	if err != nil {
		return 0, err
	}
	defer g.Release()
	if err := g.checkSearch(&asked.Options, dim); err != nil {
		return 0, err
	}
	q := queryPool.Get().(*engine.Query)
	*q = asked
	q.Base = &g.base
	q.Lease = g
	err = q.Run(g.kind(), dim)
	k = q.K
	*q = engine.Query{} // The pool must not keep the caller's memory alive.
	queryPool.Put(q)
	return k, err
}

func (s *state) checkSearch(options *SearchOptions, dim int) error {
	if err := s.base.CheckDim("queries", dim); err != nil {
		return err
	}
	if err := options.CheckSigns(); err != nil {
		return err
	}
	if err := s.checkEffortSetting(options); err != nil {
		return err
	}
	return options.CheckEffort()
}
