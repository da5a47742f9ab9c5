package core

import (
	"sync"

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

// idle is a stack, so that a loop of searches gets the same, cached, memory each
// time. A sync.Pool would drop scratches without unmapping them.
var idle struct {
	sync.Mutex
	scratches []*scratch
}

func takeScratch() *scratch {
	idle.Lock()
	defer idle.Unlock()
	last := len(idle.scratches) - 1
	if last < 0 {
		return new(scratch)
	}
	s := idle.scratches[last]
	idle.scratches = idle.scratches[:last]
	return s
}

func (s *scratch) giveBack(candidates int) {
	idle.Lock()
	keep := candidates <= maxKeptCandidates && len(idle.scratches) < 4*team.CPUs
	if keep {
		idle.scratches = append(idle.scratches, s)
	}
	idle.Unlock()
	if !keep {
		s.release()
	}
}

func (s *scratch) release() {
	s.searcher.Release()
	s.queries.Release()
	s.scanner.Release()
}
