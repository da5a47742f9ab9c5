package search

import (
	"slices"

	"annpar/core/store"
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
	code []byte
	crew *crew
}

// Release frees the searcher's memory.
func (s *Searcher) Release() {
	s.Walker.Release()
	s.best.Release()
	s.dropCrew()
}

// Search walks a graph that is not empty.
func (s *Searcher) Search(r *Request) (Answer, error) {
	p := newPlan(r, &s.code)
	if r.Workers > 1 {
		if answer, done, err := s.runShared(&p); done || err != nil {
			return answer, err
		}
	}
	if sparse, err := s.begin(&p); sparse.Sparse || err != nil {
		return sparse, err
	}
	return s.finishAlone(&p), nil
}

// begin takes a walk to the start of the bottom level. It does not go to barred slots.
func (s *Searcher) begin(p *plan, barred ...uint32) (sparse Answer, err error) {
	if err := s.best.Reset(p.K, p.Bound, p.Progress); err != nil {
		return Answer{}, err
	}
	g := &p.View.Graph
	if err := s.Start(g, p.View.Count, p.target, p.pool); err != nil {
		return Answer{}, err
	}
	s.skip(barred...)
	s.Descend()
	s.visit(g.Root)
	s.visit(g.Seeds()...)
	if p.Narrow {
		sparse, err = s.scout(p)
	}
	s.enter(0, p.Ef)
	return sparse, err
}

// scout sees how much around the query is permitted. If that is enough, it narrows the walk and starts it from there.
func (s *Searcher) scout(p *plan) (sparse Answer, err error) {
	arrived := len(s.trail)
	s.Explore(0, min(scoutBeam, p.Ef))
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
	return s.finish(p, &s.queue)
}

// Probe is one walk whose beam widens in stages, up to the request's Ef, and which
// keeps off a stored vector that it may be searching for. After each stage it hands
// report the hits that a walk with that beam finds, until report returns false.
func (s *Searcher) Probe(r *Request, beams []int, barred []uint32, report func(stage int, hits []store.Hit) bool) error {
	p := newPlan(r, &s.code)
	if _, err := s.begin(&p, barred...); err != nil {
		return err
	}
	rescored, within := map[uint32]bool{}, p.beyond(p.walkScore(p.Bound), rescoreSigmas)
	var fresh []Candidate
	for stage, beam := range beams {
		s.beam, s.maxPaths = beam, pathsFor(beam)
		for s.paths = min(s.paths, s.maxPaths); s.step(); {
		}
		candidates := s.Candidates()[:min(upTo(s.Candidates(), within), max(beam, poolFor(p.K)))]
		fresh = fresh[:0]
		for _, candidate := range candidates {
			if !rescored[candidate.Slot()] {
				rescored[candidate.Slot()], fresh = true, append(fresh, candidate)
			}
		}
		if s.rescore(&p, fresh); !report(stage, s.best.Settle()) {
			break
		}
	}
	return nil
}
