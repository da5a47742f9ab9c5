package search

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/graph"
	"annpar/core/quant"
	"annpar/core/store"
)

// A View is an index as of one write. It keeps its memory mapped until it is released.
type View struct {
	store.Store
	Codes quant.Codes
	Graph graph.Graph
}

// Arrays lists the memory held.
func (v *View) Arrays() []arena.Shared {
	return slices.Concat(v.Store.Arrays(), v.Codes.Arrays(), v.Graph.Arrays())
}

// Copy returns a second view of the same memory.
func (v *View) Copy() *View {
	held := *v
	for _, array := range held.Arrays() {
		array.Retain()
	}
	return &held
}

// Release gives up the view's share of the memory.
func (v *View) Release() {
	for _, array := range v.Arrays() {
		array.Release()
	}
}
