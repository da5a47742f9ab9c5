package search

import (
	"cmp"
	"slices"
)

const (
	// A narrow walk starts from what a plain one with this beam has scored.
	scoutBeam = 24
	// MinNarrowShare of the nodes must be permitted, or those within two links of each other fall apart.
	MinNarrowShare = 0.08
)

// A Searcher walks for one request at a time.
type Searcher struct {
	worker
	plan      plan
	encodings encodings
	crew      *crew
}

// Release frees the searcher's memory.
func (s *Searcher) Release() {
	s.Walker.Release()
	s.rescorer.release()
	s.dropCrew()
}

// Search walks a graph that is not empty.
func (s *Searcher) Search(r *Request) (Answer, error) {
	if r.Workers > 1 {
		if answer, done, err := s.runShared(r); done || err != nil {
			return answer, err
		}
	}
	p := &s.plan
	p.make(r, &s.encodings)
	if sparse, err := s.begin(p); sparse.Sparse || err != nil {
		return sparse, err
	}
	return s.finishAlone(p), nil
}

// begin takes a walk to the start of the bottom level. It does not go to barred slots.
func (s *Searcher) begin(p *plan, barred ...uint32) (sparse Answer, err error) {
	if err := cmp.Or(s.best.Reset(p.K, p.Bound, p.Progress), s.readyFor(p)); err != nil {
		return Answer{}, err
	}
	g := &p.View.Graph
	if err := s.Start(g, p.View.Count, p.target, p.pool); err != nil {
		return Answer{}, err
	}
	s.ablation = p.Ablation
	s.skip(barred...)
	s.Descend()
	s.visit(g.Root)
	s.Scatter(&p.View.Store)
	s.visit(g.Seeds()...)
	if p.Narrow {
		sparse, err = s.scout(p)
	}
	s.enter(0, p.beam)
	s.stop = p.stop()
	return sparse, err
}

// scout sees how much around the query is permitted. If that is enough, it narrows the walk and starts it from there.
func (s *Searcher) scout(p *plan) (sparse Answer, err error) {
	arrived := len(s.trail)
	s.Explore(0, min(scoutBeam, p.beam))
	var buffer [256]uint32
	starts, around, permitted := buffer[:0], s.trail[min(arrived, len(s.trail)):], 0
	for _, candidate := range s.Candidates() {
		if len(starts) < cap(starts)/2 && p.View.Permits(&p.Mask, candidate.Slot()) {
			starts = append(starts, candidate.Slot())
		}
	}
	for _, slot := range slices.Backward(around) {
		if p.View.Permits(&p.Mask, slot) {
			if permitted++; len(starts) < cap(starts) {
				starts = append(starts, slot)
			}
		}
	}
	if float64(permitted) <= 0.7*MinNarrowShare*float64(len(around)) {
		return Answer{Sparse: true, Depth: p.K * (4*len(around) + 1) / (4*permitted + 1)}, nil
	}
	if err := s.narrow(p.Mask.Words()); err != nil {
		return Answer{}, err
	}
	s.queue.entries = s.queue.entries[:0]
	s.visit(starts...)
	return Answer{}, nil
}

func (s *Searcher) finishAlone(p *plan) Answer {
	for p.Err() == nil && s.step() {
	}
	if p.Precision == Sketch {
		return s.finishSketch(p, &s.Walker)
	}
	return s.finish(p, &s.queue, s.ceiling)
}
