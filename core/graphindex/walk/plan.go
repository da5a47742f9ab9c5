package walk

import (
	"annpar/core/quant"
	"annpar/core/vectors"
)

// A plan is a request with the choice of what to read.
type plan struct {
	vectors.Plan
	Options
	beam int         // how many candidates may be expanded
	fine quant.Query // if it has a Code, these bytes thin out the candidates from a sketch
}

// encodings are the memory of a plan.
type encodings struct{ walk, fine quant.Scratch }

func (p *plan) make(r *Request, memory *encodings) {
	view := r.View
	p.Make(&r.Request, &memory.walk)
	p.Options = r.Options
	p.PostFilter = !r.Acorn && (r.Mask.Active || view.Live < view.Count)
	p.fine = quant.Query{}
	if p.Precision == vectors.Sketch && view.Refines() {
		p.fine = view.Codes.EncodeQuery(&view.Vectors, r.Query, &memory.fine)
	}
	p.size()
}

// size derives the beam and the pool from the request's Ef.
func (p *plan) size() {
	p.beam = p.beamFor(p.Ef)
	p.Pool = p.beam
	if p.Precision == vectors.Codes {
		p.Pool = max(p.beam, vectors.PoolFor(p.Depth))
	}
}
