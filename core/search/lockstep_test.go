package search

import "errors"

// A Lockstep drives the workers of a shared walk on one thread, whatever the cores.
type Lockstep struct {
	leader  Searcher
	table   table
	workers [MaxWorkers]worker

	Rounds, Scored int
	// Twice counts rows scored by two workers, and OpeningPaths the paths of the first steps.
	Twice        int
	OpeningPaths []int
}

// Search gives each worker a step in each round, unless it is absent from that round.
func (l *Lockstep) Search(r *Request, absent func(round, worker int) bool) (Answer, error) {
	s := &l.leader
	p := newPlan(r, &s.code)
	if sparse, err := s.begin(&p); err != nil || sparse.Sparse {
		return sparse, err
	}
	l.OpeningPaths = l.OpeningPaths[:0]
	for expanded := 0; r.Workers == 1 || expanded < min(r.Workers, pathsFor(r.Ef)); expanded += s.paths {
		l.OpeningPaths = append(l.OpeningPaths, s.paths)
		if l.Rounds++; !s.step() {
			break
		}
	}
	l.Scored += s.Scored
	if r.Workers == 1 {
		return s.finishAlone(&p), nil
	}

	l.table.plan = p
	err := l.table.deal(&s.Walker, r.Workers)
	workers := l.workers[:r.Workers]
	for i := range workers {
		err = errors.Join(err, workers[i].sit(&l.table, i))
	}
	done := map[int]bool{}
	for round := 0; len(done) < len(workers) && err == nil; round++ {
		l.Rounds++
		for i := range workers {
			if done[i] || absent(round, i) {
				continue
			}
			switch workers[i].advance() {
			case finished:
				workers[i].rescoreShare()
				done[i] = true
			case overflowed:
				err = errors.New("a log overflowed")
			}
		}
	}
	seen := map[uint32]bool{}
	for i := range workers {
		l.Scored += workers[i].Scored
		for _, slot := range workers[i].trail {
			if seen[slot] {
				l.Twice++
			}
			seen[slot] = true
		}
	}
	return l.table.conclude(&s.rescorer), err
}

// StallHelpers makes each helper that has taken a seat call stall, and then leave without working.
func (s *Searcher) StallHelpers(stall func()) {
	c := new(crew)
	c.job.Help = func(int) {
		defer c.departed.Add(1)
		index := c.arrived.Add(1)
		if c.await(func() bool { return c.seated.Load() > 0 }) && index < c.seated.Load() {
			stall()
		}
	}
	s.dropCrew()
	s.crew = c
}
