package core

import (
	"annpar/core/arena"
	"annpar/core/search"
	"annpar/core/team"
)

// A scratch is the working memory of one thread's search. All indexes share them.
type scratch struct {
	searcher search.Searcher
	scanner  search.Scanner
	queries  arena.Array[float32]
}

// A scratch that held more candidates than this is freed, not kept.
const maxKeptCandidates = 1 << 15

var idle = team.Idle[scratch]{Most: 4 * team.CPUs}

func takeScratch() *scratch { return idle.Take() }

func (s *scratch) giveBack(candidates int) {
	if candidates > maxKeptCandidates || !idle.Keep(s) {
		s.release()
	}
}

func (s *scratch) release() {
	s.searcher.Release()
	s.queries.Release()
	s.scanner.Release()
}
