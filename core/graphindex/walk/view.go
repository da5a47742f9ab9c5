package walk

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/quant"
	"annpar/core/store"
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
