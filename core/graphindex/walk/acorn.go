package walk

import (
	"slices"

	"annpar/core/simd"
	"annpar/core/vectors"
)

// An ACORN walk (ACORN-1, Patel et al., SIGMOD 2024) scores only the slots that a filter permits. It looks through
// a forbidden neighbour at that one's links instead. A short plain walk, the scout, first finds where it should start.

const (
	// MinAcornShare of the nodes must be permitted, or those within two links of each other fall apart.
	MinAcornShare = 0.08
	// A scout that finds no more than this share permitted gives up. It is lower, since a scout's sample is small.
	sparseShare = 0.7 * MinAcornShare

	scoutBeam = 24
	// An ACORN walk starts from up to so many of the slots that its scout has scored.
	maxAcornStarts = 256
)

// scout sees how much around the query is permitted. If that is enough, it starts an ACORN walk there.
// If not, its answer is Sparse.
func (s *Searcher) scout(p *plan) (sparse vectors.Answer, err error) {
	before := len(s.trail)
	s.Explore(0, min(scoutBeam, p.beam))
	around := s.trail[min(before, len(s.trail)):] // the trail may have started again

	// Up to half of the starts are the best candidates, and the rest are what was scored last.
	var buffer [maxAcornStarts]uint32
	starts := buffer[:0]
	for _, candidate := range s.Candidates() {
		if len(starts) < maxAcornStarts/2 && p.View.Permits(&p.Mask, candidate.Slot()) {
			starts = append(starts, candidate.Slot())
		}
	}
	permitted := 0
	for _, slot := range slices.Backward(around) {
		if !p.View.Permits(&p.Mask, slot) {
			continue
		}
		permitted++
		if len(starts) < maxAcornStarts {
			starts = append(starts, slot)
		}
	}

	isSparse := float64(permitted) <= sparseShare*float64(len(around))
	if isSparse && !p.widened {
		// Both counts get a quarter more, since none may be permitted.
		depth := p.K * (4*len(around) + 1) / (4*permitted + 1)
		return vectors.Answer{Sparse: true, Depth: depth}, nil
	}
	if err := s.beginAcorn(p.Mask.Words()); err != nil {
		return vectors.Answer{}, err
	}
	s.queue.Entries = s.queue.Entries[:0]
	s.visit(starts...)
	return vectors.Answer{}, nil
}

// beginAcorn makes the walk forget what it has visited, and keep to the slots that have a bit in permitted.
func (w *Walker) beginAcorn(permitted []uint64) error {
	if err := w.passedWords.Reserve(len(permitted)); err != nil {
		return err
	}
	if err := w.reserveThrough(); err != nil {
		return err
	}
	w.acorn = true
	w.trail = w.trail[:0]

	// Permitted slots count as passed, so none is looked through. The others count as visited, so none is scored.
	w.passed = simd.Visited{Words: append(w.passedWords.Items[:0], permitted...), Limit: w.visited.Limit}
	w.passed.Mark(w.passed.Limit)
	words := w.visited.Words[:len(permitted)]
	for i, word := range permitted {
		words[i] = ^word
	}
	return nil
}

// reserveThrough makes room for what lookThrough returns.
func (w *Walker) reserveThrough() error {
	_, width := w.graph.Lists(0)
	return w.through.Reserve(len(w.picks.Items)*(width+1) + simd.LinkAlignment)
}

// lookThrough returns the forbidden neighbours of the picks that are new, and then the picks. It starts to load their lists.
func (w *Walker) lookThrough(links []uint32, width int, picks []uint32) []uint32 {
	found := w.passed.Gather(links, width, picks, w.through.Items)
	forbidden := w.through.Items[:found]
	simd.Prefetch(links, width, forbidden)
	return append(forbidden, picks...)
}
