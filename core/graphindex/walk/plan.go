package walk

import (
	"annpar/core/quant"
	"annpar/core/simd"
)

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
	*p = plan{Request: *r, sieves: !r.Acorn && (r.Mask.Active || view.Live < view.Count)}
	p.Precision = view.Coarsest(r.Precision)
	p.size()
	if !p.onCodes() {
		p.target = Target{Table: view.Table(), Query: simd.Address(r.Query)}
		return
	}
	codes := &view.Sketch
	if p.Precision == Codes {
		codes = &view.Codes
	} else if view.Refines() {
		p.fine = view.Codes.EncodeQuery(&view.Vectors, r.Query, &memory.fine)
	}
	query := codes.EncodeQuery(&view.Vectors, r.Query, &memory.walk)
	p.target, p.gauge = Target{Table: query.Table, Query: query.Code}, query.Gauge
}

// size derives the beam and the pool from the request's Ef.
func (p *plan) size() {
	p.beam = p.beamFor(p.Ef)
	p.pool = p.beam
	if p.Precision == Codes {
		p.pool = max(p.beam, poolFor(p.Depth))
	}
}
