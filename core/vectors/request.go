package vectors

import (
	"annpar/core/parallel"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

// A Request is one search for the K nearest vectors that the mask permits, up to a score of Bound.
type Request struct {
	View      *View
	Mask      store.Mask
	Query     []float32 // as made by Metric.PrepareQuery
	K         int
	Bound     float32
	Precision Precision // the coarsest that may be read
	// Once the Progress is cancelled, the answer is of no use.
	*parallel.Progress
}

// An Answer lasts until the next search by whatever gave it.
type Answer struct {
	Hits []store.Hit
	// Depth is how many candidates it took to hold the hits.
	Depth int
	// Coarse says that the codes could not tell the last hit from the candidates that were turned away.
	Coarse bool
	// Sparse says that an ACORN walk was not begun, since too little around the
	// query is permitted. Depth is then an estimate for a plain walk.
	Sparse bool
}

// A Plan is a request with the choice of what to read. Its Precision is one that the view has.
type Plan struct {
	Request
	Scorer Scorer
	Gauge  quant.Gauge // how far the scorer's estimates may be off
	// Pool is how many candidates are kept.
	Pool int
	// PostFilter says that some candidates may be removed or forbidden, so that each has to be tested.
	PostFilter bool
}

// Make starts a plan for a request. The encoded query lies in memory.
func (p *Plan) Make(r *Request, memory *quant.Scratch) {
	view := r.View
	*p = Plan{Request: *r}
	p.Precision = view.Coarsest(r.Precision)
	if !p.OnCodes() {
		p.Scorer = Scorer{Table: view.Table(), Query: simd.Address(r.Query)}
		return
	}
	codes := &view.Codes
	if p.Precision == Sketch {
		codes = &view.Sketch
	}
	query := codes.EncodeQuery(&view.Vectors, r.Query, memory)
	p.Scorer = Scorer{Table: query.Table, Query: query.Code}
	p.Gauge = query.Gauge
}

// OnCodes reports whether the scorer gives estimates, and not exact scores.
func (p *Plan) OnCodes() bool { return p.Precision < Values }

// Estimate turns an exact score into the scorer's terms.
func (p *Plan) Estimate(exact float32) float64 {
	if p.OnCodes() {
		return p.Gauge.CodeScore(exact)
	}
	return float64(exact)
}

// DepthOf is how many of some sorted candidates it takes to hold k results, or else all that lie within the bound.
func (p *Plan) DepthOf(candidates []Candidate, k int) int {
	if p.Bound < store.Unbounded {
		candidates = candidates[:UpTo(candidates, float32(p.Estimate(p.Bound)))]
	}
	if !p.PostFilter {
		return min(k, len(candidates))
	}
	permitted := 0
	for i, candidate := range candidates {
		if !p.Mask.Active && i%prefetchedRecords == 0 {
			p.prefetchRecords(candidates[i:])
		}
		if p.View.Permits(&p.Mask, candidate.Slot()) {
			permitted++
			if permitted == k {
				return i + 1
			}
		}
	}
	return len(candidates)
}

const prefetchedRecords = 32

// prefetchRecords starts to load those of the first candidates. Without a mask, only its record says whether a slot is removed.
func (p *Plan) prefetchRecords(candidates []Candidate) {
	var buffer [prefetchedRecords]uint32
	slots := buffer[:min(len(buffer), len(candidates))]
	for i := range slots {
		slots[i] = candidates[i].Slot()
	}
	p.View.PrefetchRecords(slots)
}
