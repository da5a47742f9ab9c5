package walk

import (
	"slices"

	"annpar/core/vectors"
)

// A Searcher answers one request at a time, alone or with helper threads.
//
// Search does it all. A caller that wants to judge the walk first calls Walk, then Evidence
// and Widen as often as it likes, then Conclude, and then Dismiss.
type Searcher struct {
	worker     // its own part, as the leader
	plan       plan
	encodings  encodings
	sharedWalk *sharedWalk
	helped     bool // whether helpers have finished the last walk with it, and wait for the next
}

// Release frees the searcher's memory.
func (s *Searcher) Release() {
	s.Dismiss()
	s.dropSharedWalk()
	s.worker.release()
}

// Search walks a graph that is not empty, and concludes.
func (s *Searcher) Search(r *Request) (vectors.Answer, error) {
	defer s.Dismiss()
	sparse, err := s.Walk(r)
	if sparse.Sparse || err != nil {
		return sparse, err
	}
	return s.Conclude(), nil
}

// Walk goes on until the beam is used up. It has an answer only if that is Sparse. Dismiss must follow.
func (s *Searcher) Walk(r *Request) (sparse vectors.Answer, err error) {
	s.Dismiss()
	if r.Workers > 1 {
		sparse, done, err := s.walkShared(r)
		if done || err != nil {
			return sparse, err
		}
		r.resumes = false // the leader's trail has gone with the shared walk
	}
	s.plan.make(r, &s.encodings)
	return s.walkAlone()
}

func (s *Searcher) walkAlone() (sparse vectors.Answer, err error) {
	sparse, err = s.begin(&s.plan)
	if sparse.Sparse || err != nil {
		return sparse, err
	}
	s.finishAlone(&s.plan)
	return vectors.Answer{}, nil
}

// begin takes a walk to the start of the bottom level, or to where it resumes.
func (s *Searcher) begin(p *plan) (sparse vectors.Answer, err error) {
	if err := s.Best.Reset(p.K, p.Bound, p.Progress); err != nil {
		return vectors.Answer{}, err
	}
	if err := s.resetRefined(p); err != nil {
		return vectors.Answer{}, err
	}
	if p.resumes {
		resumed, err := s.widen(p)
		if resumed || err != nil {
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

// finishAlone takes steps until the walk stops or is cancelled.
func (s *Searcher) finishAlone(p *plan) {
	for p.Err() == nil && s.step() {
		s.passDuplicates(p)
	}
}

// Widen takes the last walk further, with a fixed beam, on up to some threads.
func (s *Searcher) Widen(beam, workers int) error {
	p := &s.plan
	p.Ef = beam
	p.Workers = workers
	p.widened = true
	p.resumes = true
	p.size()
	if s.helped && s.canWidenInPlace(workers) {
		done, err := s.widenShared()
		if done || err != nil {
			return err
		}
		// A helper has stalled, so the leader starts again alone.
		p.resumes = false
		workers = 1
	}
	if s.helped {
		if err := s.takeOver(); err != nil {
			return err
		}
		s.Dismiss()
	}
	if workers > 1 {
		_, err := s.Walk(&Request{p.Request, p.Options})
		return err
	}
	_, err := s.walkAlone()
	return err
}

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

// Nearest has the slots of up to n of the last walk's best candidates, for a small n. They last until the next call of any method.
func (s *Searcher) Nearest(n int) []uint32 {
	best := append(s.held[:0], s.firstCandidates(n)...)
	if s.helped {
		for i := 1; i < s.shared.workers(); i++ {
			helper := s.shared.workerSlots[i].worker
			best = append(best, helper.firstCandidates(s.shared.roomPerOwner(n))...)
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
