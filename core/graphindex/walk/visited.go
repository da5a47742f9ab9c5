package walk

import (
	"annpar/core/simd"
	"annpar/core/store"
)

// A walker has a bit for each slot, so that it scores none twice. It also keeps a trail of the slots that
// it has marked, with their scores. The trail lets it clear few bits, and find candidates that its queue has dropped.

// Clearing the word of one slot costs about as much as clearing so many words in a row.
const wordsPerScatteredClear = 8

// visit scores those of a few slots that the walk has not yet visited.
func (w *Walker) visit(slots ...uint32) { w.admit(w.skip(slots...)) }

// skip marks some slots as visited without scoring them. It returns those that were new, which now end the trail.
func (w *Walker) skip(slots ...uint32) []uint32 {
	start := len(w.trail)
	for _, slot := range slots {
		if w.claim(slot) {
			w.extendTrail(slot, store.Unbounded)
		}
	}
	return w.trail[start:]
}

// adopt puts rows that another walker has scored on the trail, as far as they are new, and this one's to score.
func (w *Walker) adopt(slots []uint32, scores []float32) {
	w.work.Links += len(slots)
	for i, slot := range slots {
		// A shared visited set has these slots already.
		if w.sharesVisited || w.claim(slot) {
			w.roomOnTrail(1)
			w.extendTrail(slot, scores[i])
		}
	}
}

// claim marks a slot if it is this walker's to score, and reports whether it is that and was unvisited.
func (w *Walker) claim(slot uint32) bool { return w.partition.owns(slot) && w.visited.Mark(slot) }

func (w *Walker) extendTrail(slot uint32, score float32) {
	w.trailScores.Items[len(w.trail)] = score
	w.trail = append(w.trail, slot)
}

// scored has the scores of the trail.
func (w *Walker) scored() []float32 { return w.trailScores.Items[:len(w.trail)] }

// roomOnTrail returns the memory after the trail, with room to gather some links in. A trail that is too full starts again.
func (w *Walker) roomOnTrail(links int) []uint32 {
	if cap(w.trail)-len(w.trail) < links+simd.LinkAlignment {
		w.trail = w.trail[:0]
		w.trailLost = true
	}
	return w.trail[len(w.trail):cap(w.trail)]
}

// shareVisited empties the walker's own visited set, which has no trail yet, and takes one that others mark too.
func (w *Walker) shareVisited(visited simd.Visited) {
	w.visited.Words[w.visited.Limit/64] = 0
	if w.acorn {
		clear(w.visited.Words)
	}
	w.visited = visited
	w.sharesVisited = true
}

// forget empties the visited set, and drops all that the last walk has left.
func (w *Walker) forget() {
	if !w.sharesVisited {
		w.clearVisited()
	}
	w.visited = simd.Visited{}
	w.sharesVisited = false
	w.trail = nil
	w.trailLost = false
	w.acorn = false
	w.upper = nil
	w.upperChecked = 0
	w.partition = partition{}
	w.gathered = nil
}

// clearVisited clears only the words of the marked slots, if those are known and few.
func (w *Walker) clearVisited() {
	words := w.visited.Words
	if words == nil {
		return
	}
	hasUnlistedMarks := w.trailLost || w.acorn
	listed := len(w.trail) + len(w.gathered)
	if hasUnlistedMarks || len(words) < wordsPerScatteredClear*listed {
		clear(words)
		return
	}
	for _, slot := range w.trail {
		words[slot/64] = 0
	}
	for _, slot := range w.gathered {
		words[slot/64] = 0
	}
	words[w.visited.Limit/64] = 0
}
