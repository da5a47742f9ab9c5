package search

import "slices"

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

// ScoredTwice counts the rows that two of some workers have scored in the last search.
func (l *Lockstep) ScoredTwice(workers int) int {
	var all []uint32
	for i := 0; i < workers && workers > 1; i++ {
		all = append(all, l.workers[i].trail...)
	}
	slices.Sort(all)
	return len(all) - len(slices.Compact(all))
}

// MarksLeft ends every walk, and counts the words of the visited sets that are not clear then.
func (l *Lockstep) MarksLeft() (count int) {
	walkers := []*Walker{&l.leader.Walker, &l.table.rounds.merged}
	for i := range l.workers {
		walkers = append(walkers, &l.workers[i].Walker)
	}
	for _, w := range walkers {
		w.forget()
		count += len(slices.DeleteFunc(slices.Clone(w.words.Items), func(word uint64) bool { return word == 0 }))
	}
	return count
}
