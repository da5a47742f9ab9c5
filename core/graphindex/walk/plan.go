package walk

import (
	"annpar/core/quant"
	"annpar/core/vectors"
)

// A plan is a request with the choice of what to read, and the sizes of its beam and its queue.
type plan struct {
	vectors.Plan
	Options
	beam int         // how many candidates may be expanded
	fine quant.Query // the query on the finer codes, if the plan refines
}

// encodings are the memory of a plan.
type encodings struct{ walk, fine quant.Scratch }

// make fills in the plan for a request. The encoded queries lie in memory.
func (p *plan) make(r *Request, memory *encodings) {
	view := r.View
	p.Make(&r.Request, &memory.walk)
	p.Options = r.Options
	hasForbidden := r.Mask.Active || view.Live < view.Count
	p.PostFilter = hasForbidden && !r.Acorn
	p.fine = quant.Query{}
	if p.Precision == vectors.Sketch && view.Refines() {
		p.fine = view.Codes.EncodeQuery(&view.Vectors, r.Query, &memory.fine)
	}
	p.size()
}

// refines reports whether the candidates from a sketch are thinned out on finer codes before their vectors are read.
func (p *plan) refines() bool { return p.fine.Code != nil }

// size derives the beam and the pool from the request's Ef.
func (p *plan) size() {
	p.beam = p.beamFor(p.Ef)
	p.Pool = p.beam
	if p.Precision == vectors.Codes {
		p.Pool = max(p.beam, vectors.PoolFor(p.Depth))
	}
}
