package walk

import (
	"annpar/core/graphindex/graph"
	"annpar/core/vectors"
)

// A Request is a search on a graph. Its mask must not be a list.
type Request struct {
	vectors.Request
	Options
}

// Options say where and how to walk.
type Options struct {
	Graph *graph.Graph
	// Falloff is the typical ratio of the scores at some rank and at a quarter of it. Without one, the beam is fixed.
	Falloff float32
	Lease   vectors.Lease // of the view and the graph

	Ef       int  // how many candidates a typical query expands
	Depth    int  // how many candidates it is expected to take to hold the results; 1 to Ef
	Acorn    bool // score only what the mask permits
	Workers  int  // how many threads may share the walk, the caller included
	Merging  bool // they deal and merge their queues, as in iQAN's paper
	Ablation Ablation
	Barred   []uint32 // slots that the walk keeps off
	MayWiden bool     // the workers of a shared walk then weigh it, which Evidence and Widen need

	widened bool // its beam is then fixed
	resumes bool // it goes on from the searcher's trail and queue
}
