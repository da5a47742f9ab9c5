package walk

import "slices"

// replaceHelp makes the helpers of the next walk call help in place of their work.
func (s *Searcher) replaceHelp(help func(sw *sharedWalk)) {
	sw := newSharedWalk()
	sw.job.Help = func(int) { help(sw) }
	s.Dismiss()
	s.dropSharedWalk()
	s.sharedWalk = sw
}

// BreakHelpers makes each helper panic as it joins the next walk.
func (s *Searcher) BreakHelpers() {
	s.replaceHelp(func(sw *sharedWalk) { sw.help(len(helperWorkers)) })
}

// StallHelpers makes each helper that has been dealt to call stall, and then leave without working.
func (s *Searcher) StallHelpers(stall func()) {
	s.replaceHelp(func(sw *sharedWalk) {
		if sw.awaitFirstWalk(new(worker), sw.job.Arrive()) {
			stall()
		}
	})
}

// StallWidening makes each helper do its part in a first walk, and call stall in place of the second.
func (s *Searcher) StallWidening(stall func()) {
	s.replaceHelp(func(sw *sharedWalk) {
		w := new(worker)
		defer w.release()
		index := sw.job.Arrive()
		if !sw.awaitFirstWalk(w, index) {
			return
		}
		err := w.joinWalk(&sw.sharedState, index)
		if err == nil && sw.awaitWalk(w, 2) {
			stall()
		}
	})
}

// WasHelped reports whether helpers did their parts of the last walk, and it went by their results.
func (s *Searcher) WasHelped() bool {
	sw := s.sharedWalk
	if sw == nil {
		return false
	}
	workers := sw.working.Swap(0)
	return workers > 1 && !sw.abandoned.Load()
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
	for _, w := range append(l.walkers(), &l.sharedWalk.rounds.merged) {
		w.forget()
		count += len(slices.DeleteFunc(slices.Clone(w.visitedWords.Items), func(word uint64) bool { return word == 0 }))
	}
	return count
}
