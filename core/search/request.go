package search

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/graph"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/team"
)

// A View is what a search reads: an index as of one write.
type View struct {
	store.Store
	Codes quant.Codes
	Graph graph.Graph
}

// Arrays lists the memory held.
func (v *View) Arrays() []arena.Shared {
	return slices.Concat(v.Store.Arrays(), v.Codes.Arrays(), v.Graph.Arrays())
}

// A Lease keeps a view as it is. A helper that has stalled needs one after its search has returned.
type Lease interface {
	Retain()
	Release()
}

// A Request is one search for the K nearest that the mask permits, up to a score of Bound.
type Request struct {
	View           *View
	Mask           store.Mask
	Query          []float32 // as made by Metric.PrepareQuery
	K              int
	Bound          float32
	*team.Progress      // once that is cancelled, the answer is of no use
	Floats         bool // read the vectors even if there are codes

	// The rest is for walks, which need a mask that is no list.
	Ef      int
	Depth   int  // how many candidates it is expected to take to hold the results; 1 to Ef
	Narrow  bool // score only what the mask permits
	Workers int  // how many threads may share the walk, the caller included
	Lease   Lease
}

// An Answer lasts until its searcher's next search.
type Answer struct {
	Hits []store.Hit
	// Depth is how many candidates it took to hold the hits.
	Depth int
	// Coarse codes could not tell the last hit from the candidates that were turned away.
	Coarse bool
	// Sparse says that a narrow walk was not begun, since too little around the
	// query is permitted. Depth is then an estimate for a plain walk.
	Sparse bool
}

// A plan is a request with the choice of what to read.
type plan struct {
	Request
	pool    int  // how many candidates are kept
	sieves  bool // whether some may not be returned
	target  Target
	onCodes bool
	gauge   quant.Gauge
}

// newPlan encodes the query, if it does, into code.
func newPlan(r *Request, code *[]byte) plan {
	p := plan{Request: *r, pool: r.Ef, onCodes: !r.Floats && r.View.Codes.Ready()}
	p.sieves = !r.Narrow && (r.Mask.Active || r.View.Live < r.View.Count)
	if !p.onCodes {
		p.target = Target{Table: r.View.Table(), Query: simd.Address(r.Query)}
		return p
	}
	codes := &r.View.Codes
	*code = slices.Grow((*code)[:0], codes.Width)[:codes.Width]
	p.pool, p.target.Query = max(r.Ef, poolFor(r.Depth)), simd.Address(*code)
	p.target.Table, p.gauge = codes.EncodeQuery(&r.View.Vectors, r.Query, *code)
	return p
}
