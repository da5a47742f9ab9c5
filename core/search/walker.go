// Package search walks a graph towards a query: on one thread, for the build,
// and with several threads on one query (iQAN). All share Walker's expansion step.
package search

import (
	"cmp"
	"slices"

	"annpar/core/arena"
	"annpar/core/graph"
	"annpar/core/simd"
)

// pathsFor is how many candidates a step expands at most. Several keep more
// cache misses in flight; too many dig where a narrower walk would not. Huge
// beams take more, so that the steps, each of which may move the whole queue, stay few.
func pathsFor(beam int) int { return max(min(beam/8, 8), beam/128, min(beam, 2)) }

// A Walker is one thread's best-first search. It is reused from walk to walk.
type Walker struct {
	graph   *graph.Graph
	target  Target
	queue   queue
	visited simd.Visited
	// trail lists the visited slots, so that only their bits need clearing. When
	// it fills up, it starts again and the whole set is cleared instead.
	trail     []uint32
	trailLost bool
	Scored    int // rows scored in this walk
	// A narrowed walk scores only the slots that a mask permits, and looks through
	// the others at their links (ACORN-1). passed is the set of those it need not look through.
	narrowed bool
	passed   simd.Visited

	level, beam     int
	paths, maxPaths int       // how many candidates a step expands, now and at most
	ceiling         Candidate // nothing above it is admitted

	words, passedWords    arena.Array[uint64]
	entries, admitted     arena.Array[Candidate]
	slots, picks, through arena.Array[uint32]
	scores                arena.Array[float32]
}

// Release frees the walker's memory.
func (w *Walker) Release() {
	for _, array := range w.arrays() {
		array.Release()
	}
	*w = Walker{}
}

func (w *Walker) arrays() []arena.Shared {
	return []arena.Shared{&w.words, &w.passedWords, &w.through, &w.entries, &w.admitted, &w.slots, &w.picks, &w.scores}
}

const (
	// minTrail holds the trail of any ordinary walk.
	minTrail = 1 << 16
	// A narrowed walk gathers this many lists at a time, and so has room for all seeds.
	gatherLists = 32
)

// prepare readies an empty walk over the slots below count, whose steps expand up to maxLists nodes.
func (w *Walker) prepare(g *graph.Graph, count int, target Target, capacity, maxLists int) error {
	w.forget()
	_, width := g.Lists(0)
	step := max(maxLists, gatherLists) * width
	err := cmp.Or(
		w.words.Scratch(count/64+1), w.entries.Scratch(capacity), w.picks.Scratch(2*maxLists),
		w.slots.Scratch(max(count/64, minTrail)+step), w.scores.Scratch(step), w.admitted.Scratch(step),
	)
	if err != nil {
		return err
	}
	w.graph, w.target, w.ceiling, w.Scored = g, target, lastCandidate, 0
	w.queue = queue{entries: w.entries.Items[:0:capacity]}
	w.trail = w.slots.Items[:0]
	w.visited = simd.Visited{Words: w.words.Items[:count/64+1], Limit: uint32(count)}
	w.visited.Mark(uint32(count))
	return nil
}

// forget empties the visited set.
func (w *Walker) forget() {
	words := w.visited.Words
	if w.trailLost || w.narrowed || len(words) < 8*len(w.trail) {
		clear(words)
	} else if words != nil {
		for _, slot := range w.trail {
			words[slot/64] = 0
		}
		words[w.visited.Limit/64] = 0
	}
	w.visited, w.trail, w.trailLost, w.narrowed = simd.Visited{}, nil, false, false
}

// Start begins a walk at the graph's entry point. It keeps the best capacity
// candidates and sees only the slots below count.
func (w *Walker) Start(g *graph.Graph, count int, target Target, capacity int) error {
	if err := w.prepare(g, count, target, capacity, pathsFor(capacity)); err != nil {
		return err
	}
	w.visit(g.Entry)
	return nil
}

// skip keeps the walk from scoring some slots, and returns those that it had not yet visited.
func (w *Walker) skip(slots ...uint32) []uint32 {
	start := len(w.trail)
	for _, slot := range slots {
		if w.visited.Mark(slot) {
			w.trail = append(w.trail, slot)
		}
	}
	return w.trail[start:]
}

// visit scores those of a few slots that the walk has not yet.
func (w *Walker) visit(slots ...uint32) { w.admit(w.skip(slots...)) }

// narrow makes the walk forget what it has visited, and keep to the slots that have a bit in permitted.
func (w *Walker) narrow(permitted []uint64) error {
	_, width := w.graph.Lists(0)
	if err := cmp.Or(w.passedWords.Scratch(len(permitted)), w.through.Scratch(len(w.picks.Items)*(width+1))); err != nil {
		return err
	}
	w.narrowed, w.trail = true, w.trail[:0]
	w.passed = simd.Visited{Words: append(w.passedWords.Items[:0], permitted...), Limit: w.visited.Limit}
	w.passed.Mark(w.passed.Limit)
	words := w.visited.Words[:len(permitted)]
	for i, word := range permitted {
		words[i] = ^word
	}
	return nil
}

// Explore searches a level until the best beam candidates have all been expanded.
func (w *Walker) Explore(level, beam int) {
	w.enter(level, beam)
	for w.step() {
	}
}

// Descend follows the upper levels down to the bottom one.
func (w *Walker) Descend() {
	for level := w.graph.Levels - 1; level > 0; level-- {
		w.Explore(level, 1)
	}
}

// Candidates are the best seen so far, in order.
func (w *Walker) Candidates() []Candidate { return w.queue.entries }

// enter moves to a level. What was scored above stays, since it exists here too.
func (w *Walker) enter(level, beam int) {
	w.queue.reopen()
	w.level, w.beam, w.paths, w.maxPaths = level, beam, 1, pathsFor(beam)
}

// step expands the best unexpanded candidates, and reports whether there were any.
func (w *Walker) step() bool {
	picks := w.pick(w.picks.Items[:0], lastCandidate)
	w.expand(picks)
	return len(picks) > 0
}

// pick appends the next candidates to expand. Early paths mostly lead astray,
// so their number starts at one and doubles with each step: staged expansion.
func (w *Walker) pick(picks []uint32, bound Candidate) []uint32 {
	picks = w.queue.pick(picks, w.paths, w.beam, bound)
	w.paths = min(2*w.paths, w.maxPaths)
	return picks
}

// expand scores the unvisited neighbours of the picks. It uses up picks, and returns the update position.
func (w *Walker) expand(picks []uint32) int {
	links, width := w.graph.Lists(w.level)
	if w.level > 0 {
		for i, slot := range picks {
			picks[i] = w.graph.ListIndex(w.level, slot)
		}
	}
	simd.Prefetch(links, width, picks)
	if !w.narrowed {
		return w.scoreLists(links, width, picks)
	}
	through := w.through.Items[:w.passed.Gather(links, width, picks, w.through.Items)]
	simd.Prefetch(links, width, through)
	position := cap(w.queue.entries)
	for lists := range slices.Chunk(append(through, picks...), gatherLists) {
		position = min(position, w.scoreLists(links, width, lists))
	}
	return position
}

// scoreLists is the two passes: gather the unvisited links in some lists, then score that compact list.
func (w *Walker) scoreLists(links []uint32, width int, lists []uint32) int {
	if cap(w.trail)-len(w.trail) < len(lists)*width {
		w.trail, w.trailLost = w.trail[:0], true
	}
	fresh := w.trail[len(w.trail):cap(w.trail)]
	fresh = fresh[:w.visited.Gather(links, width, lists, fresh)]
	w.trail = w.trail[:len(w.trail)+len(fresh)]
	if w.level == 0 {
		simd.Prefetch(links, width, w.queue.peek(w.picks.Items[len(w.picks.Items)-w.paths:], w.beam))
	}
	return w.admit(fresh)
}

func (w *Walker) admit(slots []uint32) int {
	w.target.Score(slots, w.scores.Items)
	w.Scored += len(slots)
	return w.queue.offer(slots, w.scores.Items, w.ceiling, w.admitted.Items)
}
