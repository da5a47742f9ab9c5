package search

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
	*p = plan{Request: *r, sieves: !r.Narrow && (r.Mask.Active || view.Live < view.Count)}
	p.beam = p.beamFor(r.Ef)
	p.pool = p.beam
	if p.Precision = view.Coarsest(r.Precision); !p.onCodes() {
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
