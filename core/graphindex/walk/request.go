package walk

import (
	"annpar/core/parallel"
	"annpar/core/store"
)

// A Lease keeps a view as it is. A helper that has stalled needs one after its search has returned.
type Lease interface {
	Retain()
	Release()
}

// A Request is one search for the K nearest that the mask permits, up to a score of Bound.
type Request struct {
	View               *View
	Mask               store.Mask
	Query              []float32 // as made by Metric.PrepareQuery
	K                  int
	Bound              float32
	*parallel.Progress           // once that is cancelled, the answer is of no use
	Precision          Precision // the coarsest that may be read

	// The rest is for walks, which need a mask that is no list.
	Ef       int
	Depth    int  // how many candidates it is expected to take to hold the results; 1 to Ef
	Acorn    bool // score only what the mask permits
	Workers  int  // how many threads may share the walk, the caller included
	Merging  bool // they deal and merge their queues, as in iQAN's paper
	Lease    Lease
	Ablation Ablation
	Barred   []uint32 // slots that the walk keeps off
	MayWiden bool     // the workers of a shared walk then weigh it, which Evidence and Widen need

	widened bool // its beam is then fixed
	resumes bool // it goes on from the searcher's trail and queue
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
