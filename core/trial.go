//go:build trials

package core

import (
	"annpar/core/engine"
	"annpar/core/graphindex"
)

// A Trial changes a graph's search for the sake of a benchmark.
type Trial = graphindex.Trial

// SearchOnTrial is Search under a trial.
func (ix *Index) SearchOnTrial(trial Trial, queries []float32, dim int, options SearchOptions, results Results) (k int, err error) {
	return ix.run(engine.Query{Options: options, Rows: queries, Results: results, Trial: trial}, dim)
}
