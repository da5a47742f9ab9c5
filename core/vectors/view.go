// Package vectors finds the nearest among stored vectors, given which slots to look at.
//
// A search estimates many slots on compact codes (Scorer), keeps the best in a Queue, and then fetches only
// those vectors to rank them exactly (Reranker). A Scanner does that for all slots, and a graph's walk for some.
package vectors

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/quant"
	"annpar/core/store"
)

// A View is the stored vectors with their codes, as of one version. Either kind of code may be absent.
type View struct {
	store.Store
	Codes  quant.Codes // a byte for each value
	Sketch quant.Codes // coarser, and read only by the walks of searches
}

// Arrays lists the memory held.
func (v *View) Arrays() []arena.Shared {
	return slices.Concat(v.Store.Arrays(), v.Codes.Arrays(), v.Sketch.Arrays())
}

// AllCodes are the Codes and the Sketch.
func (v *View) AllCodes() [2]*quant.Codes { return [...]*quant.Codes{&v.Codes, &v.Sketch} }

// A Lease keeps a version of an index as it is. A helper that has stalled needs one after its search has returned.
type Lease interface {
	Retain()
	Release()
}

// A Precision is one of the forms in which a view has its vectors. A higher one is finer.
type Precision int

const (
	Sketch Precision = iota
	Codes
	Values
)

// Coarsest is the first form that the view has, from the given one on.
func (v *View) Coarsest(p Precision) Precision {
	if p == Sketch && !v.Sketch.Ready() {
		p = Codes
	}
	if p == Codes && !v.Codes.Ready() {
		p = Values
	}
	return p
}

// RowBytesIn is the size of a vector in a form that the view has.
func (v *View) RowBytesIn(p Precision) int {
	switch p {
	case Sketch:
		return v.Sketch.Width
	case Codes:
		return v.Codes.Width
	}
	return v.RowBytes()
}

// Refines reports whether candidates from the sketch are scored on the Codes before they are reranked.
// Only a sketch of bits leaves enough of them to repay that.
func (v *View) Refines() bool { return v.Sketch.Kind == quant.Bits && v.Codes.Ready() }
