package walk

import "slices"

// StallHelpers makes each helper that has taken a seat call stall, and then leave without working.
func (s *Searcher) StallHelpers(stall func()) {
	c := newCrew()
	c.job.Help = func(int) {
		defer c.departed.Add(1)
		index := c.arrived.Add(1)
		if c.awaitWalk(new(worker), 1) && index < c.seated.Load() {
			stall()
		}
	}
	s.dropCrew()
	s.crew = c
}

// StallWidening makes each helper do its part in a first walk, and call stall in place of the second.
func (s *Searcher) StallWidening(stall func()) {
	c := newCrew()
	c.job.Help = func(int) {
		defer c.departed.Add(1)
		w := new(worker)
		defer w.release()
		index := c.arrived.Add(1)
		seated := c.awaitWalk(w, 1) && index < c.seated.Load()
		if seated && w.joinWalk(&c.table, int(index)) == nil && c.awaitWalk(w, 2) {
			stall()
		}
	}
	s.Dismiss()
	s.dropCrew()
	s.crew = c
}

// IsHelped reports whether helpers have done the last walk, and wait for the next.
func (s *Searcher) IsHelped() bool { return s.helped }

// OpeningPaths are the paths of the first steps of a walk on the bottom level.
func (s *Searcher) OpeningPaths(r *Request, steps int) (paths []int, err error) {
	s.plan.make(r, &s.encodings)
	if _, err := s.begin(&s.plan); err != nil {
		return nil, err
	}
	for range steps {
		paths = append(paths, s.paths)
		s.step()
	}
	return paths, nil
}

func (l *Lockstep) walkers() []*Walker {
	walkers := []*Walker{&l.Walker}
	for i := range l.helpers {
		walkers = append(walkers, &l.helpers[i].Walker)
	}
	return walkers
}

// ScoredTwice counts the rows that two of some workers have scored in the last search.
func (l *Lockstep) ScoredTwice(workers int) int {
	var all []uint32
	for _, w := range l.walkers()[:workers] {
		all = append(all, w.trail...)
	}
	slices.Sort(all)
	return len(all) - len(slices.Compact(all))
}

// MarksLeft ends every walk, and counts the words of the visited sets that are not clear then.
func (l *Lockstep) MarksLeft() (count int) {
	for _, w := range append(l.walkers(), &l.crew.rounds.merged) {
		w.forget()
		count += len(slices.DeleteFunc(slices.Clone(w.words.Items), func(word uint64) bool { return word == 0 }))
	}
	return count
}
