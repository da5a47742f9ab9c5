// Package walk walks a graph towards a query: on one thread, for the build,
// and with several threads on one query (iQAN). All share Walker's expansion step.
package walk

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
)

// pathsFor is how many candidates a step expands at most. Several keep more
// cache misses in flight; too many dig where a narrower walk would not. Huge
// beams take more, so that the steps, each of which may move the whole queue, stay few.
func (w *Walker) pathsFor(beam int) int {
	if w.ablation&OnePath != 0 {
		return 1
	}
	return mostPaths(beam)
}

func mostPaths(beam int) int { return max(min(beam/8, 12), beam/128, min(beam, 2)) }

// A Walker is one thread's best-first search. It is reused from walk to walk.
type Walker struct {
	graph   *graph.Graph
	target  vectors.Scorer
	queue   vectors.Queue
	spare   vectors.Queue // for the upper levels, while the walk widens
	visited simd.Visited
	// trail lists the visited slots, so that only their bits need clearing, and trailScores has their scores. When
	// it fills up, it starts again and the whole set is cleared instead.
	trail         []uint32
	trailLost     bool
	Scored, Steps int  // the rows scored and the steps taken in this walk
	work          Work // since its last Event
	// A narrowed walk scores only the slots that a mask permits, and looks through
	// the others at their links (ACORN-1). passed is the set of those it need not look through.
	narrowed bool
	passed   simd.Visited
	// upper has the nodes that lie on level 1, of the first listed on the trail.
	upper  []vectors.Candidate
	listed int

	level, beam     int
	paths, maxPaths int               // how many candidates a step expands, now and at most
	ceiling         vectors.Candidate // nothing above it is admitted
	stop            stop
	ablation        Ablation
	// common says that other walkers mark the same visited set, which is not this one's to clear.
	common bool
	// An owner scores only its share of the slots. It has marked the gathered ones, and sends them to their owners.
	share          share
	gathered       []uint32
	gatheredMemory arena.Array[uint32]

	words, passedWords    arena.Array[uint64]
	slots, picks, through arena.Array[uint32]
	trailScores           arena.Array[float32]
	upperMemory           arena.Array[vectors.Candidate]
}

// Release frees the walker's memory.
func (w *Walker) Release() {
	for _, array := range w.arrays() {
		array.Release()
	}
	w.queue.Release()
	w.spare.Release()
	*w = Walker{}
}

func (w *Walker) arrays() []arena.Shared {
	return []arena.Shared{&w.words, &w.passedWords, &w.through, &w.slots, &w.picks, &w.trailScores, &w.upperMemory, &w.gatheredMemory}
}

const (
	// minTrail holds the trail of any ordinary walk.
	minTrail = 1 << 16
	// A narrowed walk gathers this many lists at a time, and so has room for all seeds.
	gatherLists = 32
)

// prepare readies an empty walk over the slots below count, whose steps expand up to maxLists nodes.
func (w *Walker) prepare(g *graph.Graph, count int, target vectors.Scorer, capacity, maxLists int) error {
	w.forget()
	w.queue.Clear()
	w.graph, w.target = g, target
	if err := w.words.Reserve(count/64 + 1); err != nil {
		return err
	}
	if err := w.reserve(count, capacity, maxLists); err != nil {
		return err
	}
	w.ceiling, w.ablation = vectors.LastCandidate, 0
	w.Scored, w.Steps = 0, 0
	w.visited = simd.Visited{Words: w.words.Items[:count/64+1], Limit: uint32(count)}
	w.visited.Mark(uint32(count))
	return nil
}

// prepareFor is prepare for a walk that takes over from another under a plan.
func (w *Walker) prepareFor(p *plan, capacity, maxLists int) error {
	if err := w.prepare(p.Graph, p.View.Count, p.Scorer, capacity, maxLists); err != nil {
		return err
	}
	if p.Acorn {
		return w.narrow(p.Mask.Words())
	}
	return nil
}

// reserve makes room for a queue and its steps. It keeps what is in the queue and on the trail.
func (w *Walker) reserve(count, capacity, maxLists int) error {
	_, width := w.graph.Lists(0)
	step := max(maxLists, gatherLists) * width
	kept := len(w.trail)
	trail := max(count/64, minTrail, min(kept+capacity*width, count)) + step + simd.LinkAlignment
	if err := w.slots.Regrow(kept, trail); err != nil {
		return err
	}
	w.trail = w.slots.Items[:kept:trail]
	if err := w.trailScores.Regrow(kept, trail); err != nil {
		return err
	}
	if err := w.picks.Reserve(2 * maxLists); err != nil {
		return err
	}
	if w.narrowed {
		if err := w.reserveThrough(); err != nil {
			return err
		}
	}
	return w.queue.Resize(capacity, step)
}

func (w *Walker) reserveThrough() error {
	_, width := w.graph.Lists(0)
	return w.through.Reserve(len(w.picks.Items)*(width+1) + simd.LinkAlignment)
}

// forget empties the visited set.
func (w *Walker) forget() {
	words := w.visited.Words
	if w.common {
		words, w.common = nil, false
	}
	if w.trailLost || w.narrowed || len(words) < 8*(len(w.trail)+len(w.gathered)) {
		clear(words)
	} else if words != nil {
		for _, slot := range w.trail {
			words[slot/64] = 0
		}
		for _, slot := range w.gathered {
			words[slot/64] = 0
		}
		words[w.visited.Limit/64] = 0
	}
	w.visited, w.trail, w.trailLost, w.narrowed = simd.Visited{}, nil, false, false
	w.upper, w.listed = nil, 0
	w.share, w.gathered = share{}, nil
}

// visitInCommon empties the walker's own visited set, which has no trail yet, and takes one that others mark too.
func (w *Walker) visitInCommon(visited simd.Visited) {
	if w.visited.Words[w.visited.Limit/64] = 0; w.narrowed {
		clear(w.visited.Words)
	}
	w.visited, w.common = visited, true
}

// Start begins a walk at the graph's entry point. It keeps the best capacity
// candidates and sees only the slots below count.
func (w *Walker) Start(g *graph.Graph, count int, target vectors.Scorer, capacity int) error {
	if err := w.prepare(g, count, target, capacity, mostPaths(capacity)); err != nil {
		return err
	}
	w.visit(g.Entry)
	return nil
}

// skip keeps the walk from scoring some slots, and returns those that it had not yet visited.
func (w *Walker) skip(slots ...uint32) []uint32 {
	start := len(w.trail)
	for _, slot := range slots {
		if w.share.owns(slot) && w.visited.Mark(slot) {
			w.trailScores.Items[len(w.trail)], w.trail = store.Unbounded, append(w.trail, slot)
		}
	}
	return w.trail[start:]
}

// visit scores those of a few slots that the walk has not yet.
func (w *Walker) visit(slots ...uint32) { w.admit(w.skip(slots...)) }

// Scatter starts a walk on an NSG from some nodes all over the slots, too. Its medoid may have no way into a cluster that came later.
func (w *Walker) Scatter(s *store.Store) {
	if w.graph.NSG {
		w.scatter(s, scatterPiece)
	}
}

const scatterPiece = 64

// scatter visits n slots at even distances. Near vectors lie in near slots, so that is a sample of every region.
func (w *Walker) scatter(s *store.Store, n int) {
	var buffer [scatterPiece]uint32
	for first := 0; first < n; first += scatterPiece {
		starts := buffer[:0]
		for i := first; i < min(first+scatterPiece, n); i++ {
			slot := uint32((2*i + 1) * s.Count / (2 * n))
			if s.Live == s.Count || s.Visible(slot) {
				starts = append(starts, slot)
			}
		}
		w.visit(starts...)
	}
}

// narrow makes the walk forget what it has visited, and keep to the slots that have a bit in permitted.
func (w *Walker) narrow(permitted []uint64) error {
	if err := w.passedWords.Reserve(len(permitted)); err != nil {
		return err
	}
	if err := w.reserveThrough(); err != nil {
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

// Approach walks greedily on the bottom level, and appends the slots that it passes to route, as far as that has room.
func (w *Walker) Approach(route []uint32) []uint32 {
	w.enter(0, 1)
	for more := true; more; more = w.step() {
		if len(route) < cap(route) && w.queue.Entries[0]&vectors.Expanded == 0 {
			route = append(route, w.queue.Entries[0].Slot())
		}
	}
	return route
}

// Candidates are the best seen so far, in order.
func (w *Walker) Candidates() []vectors.Candidate { return w.queue.Entries }

// enter moves to a level. What was scored above stays, since it exists here too.
func (w *Walker) enter(level, beam int) {
	w.queue.Reopen()
	w.aim(level, beam)
}

// aim sets the level and the beam of the next steps.
func (w *Walker) aim(level, beam int) {
	w.level, w.beam, w.stop = level, beam, stop{}
	w.paths, w.maxPaths = 1, w.pathsFor(beam)
}

// step expands the best unexpanded candidates, and reports whether there were any.
func (w *Walker) step() bool {
	bound := w.stop.boundIn(&w.queue)
	if w.stop.keep > 0 {
		w.ceiling = max(bound, vectors.LastWithScore(w.queue.ScoreAt(w.stop.keep)))
		w.queue.Cut(w.ceiling)
	}
	picks := w.pick(w.picks.Items[:0], bound)
	if len(picks) == 0 {
		return false
	}
	w.Steps++
	w.expand(picks)
	return true
}

// pick appends the next candidates to expand. Early paths mostly lead astray,
// so their number starts at one and doubles with each step: staged expansion.
func (w *Walker) pick(picks []uint32, bound vectors.Candidate) []uint32 {
	picks = w.queue.Pick(picks, w.paths, w.beam, bound)
	w.paths = min(2*w.paths, w.maxPaths)
	return picks
}

// expand scores the unvisited neighbours of the picks. It uses up picks, and returns the update position.
func (w *Walker) expand(picks []uint32) int {
	links, width := w.graph.Lists(w.level)
	if !w.narrowed {
		return w.scoreLists(links, width, w.listsOf(picks))
	}
	position := w.queue.Capacity
	for lists := range slices.Chunk(w.listsOf(picks), gatherLists) {
		position = min(position, w.scoreLists(links, width, lists))
	}
	return position
}

// listsOf says which link lists lead to the neighbours of the picks, and starts to load them. It uses up picks.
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
	if !w.narrowed {
		return picks
	}
	through := w.through.Items[:w.passed.Gather(links, width, picks, w.through.Items)]
	simd.Prefetch(links, width, through)
	return append(through, picks...)
}

// scoreLists is the two passes: gather the unvisited links in some lists, then score that compact list.
func (w *Walker) scoreLists(links []uint32, width int, lists []uint32) int {
	room := w.roomOnTrail(len(lists) * width)
	switch {
	case w.common:
		return w.scoreFresh(w.visited.GatherInCommon(links, width, lists, room))
	case w.ablation&OnePass != 0:
		return w.scoreInOnePass(links, width, lists)
	}
	return w.scoreFresh(w.visited.Gather(links, width, lists, room))
}

// roomOnTrail returns the memory after the trail, which is enough to gather some links in.
func (w *Walker) roomOnTrail(links int) []uint32 {
	if cap(w.trail)-len(w.trail) < links+simd.LinkAlignment {
		w.trail, w.trailLost = w.trail[:0], true
	}
	return w.trail[len(w.trail):cap(w.trail)]
}

// scoreFresh extends the trail by the n slots after it and scores those, while it loads what the next step needs.
func (w *Walker) scoreFresh(n int) int {
	w.trail = w.trail[:len(w.trail)+n]
	fresh := w.trail[len(w.trail)-n:]
	if w.level == 0 {
		links, width := w.graph.Lists(0)
		simd.Prefetch(links, width, w.queue.Peek(w.picks.Items[len(w.picks.Items)-w.paths:], w.beam))
	} else {
		simd.Prefetch(w.graph.Nodes.Items, 1, fresh)
	}
	return w.admit(fresh)
}

// admit scores the end of the trail.
func (w *Walker) admit(slots []uint32) int {
	scores := w.trailScores.Items[len(w.trail)-len(slots):]
	if w.ablation&Unbatched != 0 {
		w.scoreRowByRow(slots, scores)
	} else {
		w.target.Score(slots, scores)
	}
	w.Scored += len(slots)
	w.work.Batches += min(len(slots), 1)
	w.work.Rows += len(slots)
	return w.queue.Offer(slots, scores, w.ceiling)
}
