package walk

import (
	"cmp"
	"slices"

	"annpar/core/vectors"
)

const (
	// A narrow walk starts from what a plain one with this beam has scored.
	scoutBeam = 24
	// MinAcornShare of the nodes must be permitted, or those within two links of each other fall apart.
	MinAcornShare = 0.08
)

// A Searcher walks for one request at a time.
type Searcher struct {
	worker
	plan      plan
	encodings encodings
	crew      *crew
	helped    bool // whether the last walk has ended at the crew's table
}

// Release frees the searcher's memory.
func (s *Searcher) Release() {
	s.Dismiss()
	s.dropCrew()
	s.worker.release()
}

// Search walks a graph that is not empty, and concludes.
func (s *Searcher) Search(r *Request) (vectors.Answer, error) {
	defer s.Dismiss()
	if sparse, err := s.Walk(r); sparse.Sparse || err != nil {
		return sparse, err
	}
	return s.Conclude(), nil
}

// Walk goes on until the beam is used up. It has an answer only if that is Sparse. Dismiss must follow.
func (s *Searcher) Walk(r *Request) (sparse vectors.Answer, err error) {
	s.Dismiss()
	if r.Workers > 1 {
		if sparse, done, err := s.runShared(r); done || err != nil {
			return sparse, err
		}
		r.resumes = false // the leader's trail has gone with the crew
	}
	s.plan.make(r, &s.encodings)
	return s.runAlone()
}

func (s *Searcher) runAlone() (sparse vectors.Answer, err error) {
	if sparse, err = s.begin(&s.plan); !sparse.Sparse && err == nil {
		s.walkOn(&s.plan)
	}
	return sparse, err
}

// Widen takes the last walk further, with a fixed beam, on up to some threads.
func (s *Searcher) Widen(beam, workers int) (err error) {
	p := &s.plan
	p.Ef, p.Workers, p.widened = beam, workers, true
	p.size()
	p.resumes = true
	if s.helped && s.canWidenInPlace(workers) {
		if done, err := s.widenShared(); done || err != nil {
			return err
		}
		p.resumes, workers = false, 1
	}
	if s.helped {
		if err := s.takeOver(); err != nil {
			return err
		}
		s.Dismiss()
	}
	if workers > 1 {
		r := Request{p.Request, p.Options}
		_, err = s.Walk(&r)
		return err
	}
	_, err = s.runAlone()
	return err
}

// Nearest has the slots of up to n of the last walk's best candidates, for a small n. They last until the next call of any method.
func (s *Searcher) Nearest(n int) []uint32 {
	firstOf := func(w *Walker, n int) []vectors.Candidate { return w.Candidates()[:min(n, len(w.Candidates()))] }
	best := append(s.held[:0], firstOf(&s.Walker, n)...)
	if s.helped {
		for i := 1; i < len(s.table.seats); i++ {
			best = append(best, firstOf(&s.table.seats[i].worker.Walker, s.table.roomForShare(n))...)
		}
		slices.Sort(best)
	}
	slots := s.Slots[:min(n, len(best))]
	for i := range slots {
		slots[i] = best[i].Slot()
	}
	return slots
}

// Beam is that of the last walk.
func (s *Searcher) Beam() int { return s.plan.Ef }

// Conclude turns the last walk's candidates into hits. The walk can still be widened.
func (s *Searcher) Conclude() vectors.Answer {
	p := &s.plan
	switch {
	case s.helped:
		return s.concludeShared()
	case p.Precision == vectors.Sketch:
		return s.finishSketch(p, &s.Walker)
	}
	return s.Finish(&p.Plan, &s.queue, s.ceiling)
}

// begin takes a walk to the start of the bottom level, or to where it resumes.
func (s *Searcher) begin(p *plan) (sparse vectors.Answer, err error) {
	if err := cmp.Or(s.Best.Reset(p.K, p.Bound, p.Progress), s.readyFor(p)); err != nil {
		return vectors.Answer{}, err
	}
	if p.resumes {
		if resumed, err := s.widen(p); resumed || err != nil {
			return vectors.Answer{}, err
		}
	}
	g := p.Graph
	if err := s.Start(g, p.View.Count, p.Scorer, p.Pool); err != nil {
		return vectors.Answer{}, err
	}
	s.ablation = p.Ablation
	s.skip(p.Barred...)
	s.Descend()
	s.visit(g.Root)
	s.Scatter(&p.View.Store)
	s.visit(g.Seeds()...)
	if p.Acorn {
		sparse, err = s.scout(p)
	}
	s.enter(0, p.beam)
	s.stop = p.stop()
	return sparse, err
}

// scout sees how much around the query is permitted. If that is enough, it narrows the walk and starts it from there.
func (s *Searcher) scout(p *plan) (sparse vectors.Answer, err error) {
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
	if !p.widened && float64(permitted) <= 0.7*MinAcornShare*float64(len(around)) {
		return vectors.Answer{Sparse: true, Depth: p.K * (4*len(around) + 1) / (4*permitted + 1)}, nil
	}
	if err := s.narrow(p.Mask.Words()); err != nil {
		return vectors.Answer{}, err
	}
	s.queue.Entries = s.queue.Entries[:0]
	s.visit(starts...)
	return vectors.Answer{}, nil
}

func (s *Searcher) walkOn(p *plan) {
	for p.Err() == nil && s.step() {
		s.passCopies(p)
	}
}
