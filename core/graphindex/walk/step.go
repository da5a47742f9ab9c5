package walk

import (
	"slices"

	"annpar/core/simd"
	"annpar/core/vectors"
)

// A step picks the best unexpanded candidates, gathers their unvisited links into one list,
// scores that list, and offers it to the queue. Each candidate that it picks is one path.

// Several paths keep more cache misses in flight, but too many dig where a walk with one path would not.
const (
	// A step expands this fraction of the beam, within these limits.
	stepDivisor                    = 8
	leastStepPaths, usualStepPaths = 2, 12
	// On a huge beam it expands this fraction, since each step may move the whole queue.
	hugePathsDivisor = 128
)

// mostPaths is how many candidates a step expands at most.
func mostPaths(beam int) int {
	usual := min(beam/stepDivisor, usualStepPaths)
	return max(usual, beam/hugePathsDivisor, min(beam, leastStepPaths))
}

func (w *Walker) pathsFor(beam int) int {
	if w.ablation.has(OnePath) {
		return 1
	}
	return mostPaths(beam)
}

func (w *Walker) stepUntilStopped() {
	for w.step() {
	}
}

// step expands the best unexpanded candidates, and reports whether there were any.
func (w *Walker) step() bool {
	bound := w.stop.boundIn(&w.queue)
	if w.stop.keep > 0 {
		w.ceiling = max(bound, vectors.LastWithScore(w.queue.ScoreAt(w.stop.keep)))
		w.queue.Cut(w.ceiling)
	}
	picks := w.pick(bound)
	if len(picks) == 0 {
		return false
	}
	w.Steps++
	w.expand(picks)
	return true
}

// pick takes the next candidates to expand, up to a bound. Early paths mostly lead astray,
// so their number starts at one and doubles with each step. iQAN calls that staged expansion.
func (w *Walker) pick(bound vectors.Candidate) []uint32 {
	picks := w.queue.Pick(w.picks.Items[:0], w.paths, w.beam, bound)
	w.paths = min(2*w.paths, w.maxPaths)
	return picks
}

// expand scores the unvisited neighbours of the picks, and overwrites picks.
// It returns the update position, which is the rank of the best new candidate.
func (w *Walker) expand(picks []uint32) int {
	links, width := w.graph.Lists(w.level)
	if !w.acorn {
		return w.scoreLists(links, width, w.listsOf(picks))
	}
	position := w.queue.Capacity
	for lists := range slices.Chunk(w.listsOf(picks), gatherLists) {
		position = min(position, w.scoreLists(links, width, lists))
	}
	return position
}

// listsOf says which link lists lead to the neighbours of the picks, and starts to load them. It overwrites picks.
func (w *Walker) listsOf(picks []uint32) []uint32 {
	links, width := w.graph.Lists(w.level)
	if w.level > 0 {
		for i, slot := range picks {
			picks[i] = w.graph.ListIndex(w.level, slot)
		}
	}
	simd.Prefetch(links, width, picks)
	w.work.Batches += min(len(picks), 1)
	w.work.Lists += len(picks)
	w.work.Links += len(picks) * width
	if w.acorn {
		return w.lookThrough(links, width, picks)
	}
	return picks
}

// scoreLists makes two passes. It gathers the unvisited links in some lists, and then scores those together.
func (w *Walker) scoreLists(links []uint32, width int, lists []uint32) int {
	room := w.roomOnTrail(len(lists) * width)
	switch {
	case w.sharesVisited:
		return w.scoreFresh(w.visited.GatherInCommon(links, width, lists, room))
	case w.ablation.has(OnePass):
		return w.scoreInOnePass(links, width, lists)
	}
	return w.scoreFresh(w.visited.Gather(links, width, lists, room))
}

// scoreFresh extends the trail by the n slots after it and scores those, while it loads what the next step needs.
func (w *Walker) scoreFresh(n int) int {
	w.trail = w.trail[:len(w.trail)+n]
	fresh := w.trail[len(w.trail)-n:]
	if w.level == 0 {
		links, width := w.graph.Lists(0)
		room := w.picks.Items[len(w.picks.Items)-w.paths:]
		simd.Prefetch(links, width, w.queue.Peek(room, w.beam))
	} else {
		simd.Prefetch(w.graph.Nodes.Items, 1, fresh)
	}
	return w.admit(fresh)
}

// admit scores some slots that end the trail, and offers them to the queue. It returns the update position.
func (w *Walker) admit(slots []uint32) int {
	scores := w.trailScores.Items[len(w.trail)-len(slots):]
	if w.ablation.has(Unbatched) {
		w.scoreRowByRow(slots, scores)
	} else {
		w.target.Score(slots, scores)
	}
	w.Scored += len(slots)
	w.work.Batches += min(len(slots), 1)
	w.work.Rows += len(slots)
	return w.queue.Offer(slots, scores, w.ceiling)
}
