package core

import (
	"annpar/core/graphindex/walk"
	"annpar/core/indexfile"
	"annpar/core/parallel"
	"annpar/core/store"
)

// A structure is what one kind of index keeps over its vectors to find them quickly: a graph, or inverted lists.
type structure interface {
	// place admits the rows that wait in slots start to end.
	place(w *writer, start, end int, replace bool) error
	compact(w *writer) error
	chores() []chore

	// calibrate measures what effort the index needs, and publishes that.
	calibrate(w *writer) error
	// judge tallies what a search for a sample, whose true neighbours are known, misses at each effort.
	judge(w *writer, s *scratch, r walk.Request, truth []store.Hit, result *survey) error
	// usualEffort is that of a default search, in the terms of effort.Stages.
	usualEffort(s *state) int

	// sections and read are its part of a file.
	sections(s *state) []indexfile.Section
	read(s *state, file *indexfile.Reader, budget parallel.Budget) error
	// check verifies what loading does not.
	check(s *state) error
}

type (
	proximityGraph struct{}
	invertedLists  struct{}
)

// A state holds no interface, since a forked child could not call through it.
func (s *state) structure() structure {
	if s.isIVF {
		return invertedLists{}
	}
	return proximityGraph{}
}
