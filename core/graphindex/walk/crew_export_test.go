package walk

// WasHelped reports whether helpers did their shares of the last walk, and it went by their results.
func (s *Searcher) WasHelped() bool {
	c := s.crew
	return c != nil && c.seated.Swap(0) > 1 && !c.abandoned.Load()
}

// BreakHelpers makes each helper panic as it takes its seat in the next walk.
func (s *Searcher) BreakHelpers() {
	c := newCrew()
	c.job.Help = func(int) { c.help(len(helperWorkers)) }
	s.dropCrew()
	s.crew = c
}
