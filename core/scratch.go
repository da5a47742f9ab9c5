package core

import (
	"annpar/core/arena"
	"annpar/core/fault"
	"annpar/core/graphindex/walk"
	"annpar/core/parallel"
)

// A scratch is the working memory of one thread's search. All indexes share them.
type scratch struct {
	means    meanBuffers
	searcher walk.Searcher
	scanner  walk.Scanner
	queries  arena.Array[float32]
	panics   uint64 // how many there had been when it was made
}

// A scratch that held more candidates than this is freed, not kept.
const maxKeptCandidates = 1 << 15

var idle = parallel.Idle[scratch]{Most: 4 * parallel.CPUs}

// takeScratch trusts none from before a panic, which may have left marks in it.
func takeScratch() *scratch {
	s, panics := idle.Take(), fault.Panics()
	if s.panics != panics {
		s.release()
		s = &scratch{panics: panics}
	}
	return s
}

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
