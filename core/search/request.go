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
	Codes  quant.Codes // of bytes
	Sketch quant.Codes // coarser, and read by the walks of searches alone
	Graph  graph.Graph
	// Falloff is the typical ratio of the scores at some rank and at a quarter of it. Without one, walks have a fixed beam.
	Falloff float32
}

// Arrays lists the memory held.
func (v *View) Arrays() []arena.Shared {
	return slices.Concat(v.Store.Arrays(), v.Codes.Arrays(), v.Sketch.Arrays(), v.Graph.Arrays())
}

// A Lease keeps a view as it is. A helper that has stalled needs one after its search has returned.
type Lease interface {
	Retain()
	Release()
}

// A Precision is one of the forms in which a view has its vectors.
type Precision int

const (
	Sketch Precision = iota
	Codes
	Values
)

// Coarsest is the first form from the given one on that the view has.
func (v *View) Coarsest(p Precision) Precision {
	if p == Sketch && !v.Sketch.Ready() {
		p++
	}
	if p == Codes && !v.Codes.Ready() {
		p++
	}
	return p
}

// Refines reports whether what the sketch leaves in doubt is scored on the codes first. Nibbles leave too little to repay that.
func (v *View) Refines() bool { return v.Sketch.Kind == quant.Bits && v.Codes.Ready() }

// A Request is one search for the K nearest that the mask permits, up to a score of Bound.
type Request struct {
	View           *View
	Mask           store.Mask
	Query          []float32 // as made by Metric.PrepareQuery
	K              int
	Bound          float32
	*team.Progress           // once that is cancelled, the answer is of no use
	Precision      Precision // the coarsest that may be read

	// The rest is for walks, which need a mask that is no list.
	Ef       int
	Depth    int  // how many candidates it is expected to take to hold the results; 1 to Ef
	Narrow   bool // score only what the mask permits
	Workers  int  // how many threads may share the walk, the caller included
	Merging  bool // they deal and merge their queues, as in iQAN's paper
	Lease    Lease
	Ablation Ablation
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
	beam   int  // how many candidates may be expanded
	pool   int  // how many candidates are kept
	sieves bool // whether some may not be returned
	target Target
	gauge  quant.Gauge
	fine   quant.Query // if it has a Code, these bytes thin out what a sketch leaves in doubt
}

// encodings are the memory of a plan.
type encodings struct{ walk, fine quant.Scratch }

func (p *plan) onCodes() bool { return p.Precision < Values }

func (p *plan) make(r *Request, memory *encodings) {
	view := r.View
	*p = plan{Request: *r, sieves: !r.Narrow && (r.Mask.Active || view.Live < view.Count)}
	p.beam = p.beamFor(r.Ef)
	p.pool = p.beam
	if r.Ef >= view.Live { // whoever asks for a walk past every vector wants no misses
		p.Precision = max(p.Precision, Codes)
	}
	if p.Precision = view.Coarsest(p.Precision); !p.onCodes() {
		p.target = Target{Table: view.Table(), Query: simd.Address(r.Query)}
		return
	}
	codes := &view.Sketch
	if p.Precision == Codes {
		codes, p.pool = &view.Codes, max(p.beam, poolFor(r.Depth))
	} else if view.Refines() {
		p.fine = view.Codes.EncodeQuery(&view.Vectors, r.Query, &memory.fine)
	}
	query := codes.EncodeQuery(&view.Vectors, r.Query, &memory.walk)
	p.target, p.gauge = Target{Table: query.Table, Query: query.Code}, query.Gauge
}
