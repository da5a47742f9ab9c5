package walk

import (
	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
)

// A Walker is one thread's best-first search. It is reused from walk to walk.
type Walker struct {
	graph   *graph.Graph
	target  vectors.Scorer
	queue   vectors.Queue
	spare   vectors.Queue // for level 1, while the walk widens
	visited simd.Visited

	// The trail lists the visited slots, so that only their bits need clearing, and trailScores has their scores.
	// A full trail starts again and counts as lost. The whole visited set is then cleared instead.
	trail     []uint32
	trailLost bool

	Scored, Steps int  // the rows scored and the steps taken in this walk
	work          Work // since its last Event

	// An ACORN walk scores only the slots that a mask permits, and looks through the others at their links.
	acorn  bool
	passed simd.Visited // the slots that it need not look through

	// upper has the trail's nodes that lie on level 1. It covers the first upperChecked slots of the trail.
	upper        []vectors.Candidate
	upperChecked int

	level, beam     int
	paths, maxPaths int               // how many candidates a step expands, now and at most
	ceiling         vectors.Candidate // nothing above it is admitted to the queue
	stop            stopRule
	ablation        Ablation

	// sharesVisited says that other walkers mark the same visited set, which is not this one's to clear.
	sharesVisited bool
	// An owner scores only its partition of the slots. It marks the links that it gathers, and mails them to their owners.
	partition partition
	gathered  []uint32

	gatheredMemory              arena.Array[uint32]
	visitedWords, passedWords   arena.Array[uint64]
	trailMemory, picks, through arena.Array[uint32]
	trailScores                 arena.Array[float32]
	upperMemory                 arena.Array[vectors.Candidate]
}

const (
	// minTrail holds the trail of any ordinary walk.
	minTrail = 1 << 16
	// An ACORN walk gathers this many lists at a time. Every walk has room for that, and so for all seeds.
	gatherLists = 32
	// A walk visits this many scattered slots at a time, and starts from as many on an NSG.
	scatterPiece = 64
)

// Start begins a walk at the graph's entry point. It keeps the best capacity
// candidates and sees only the slots below count.
func (w *Walker) Start(g *graph.Graph, count int, target vectors.Scorer, capacity int) error {
	if err := w.prepare(g, count, target, capacity, mostPaths(capacity)); err != nil {
		return err
	}
	w.visit(g.Entry)
	return nil
}

// Scatter makes a walk on an NSG start from nodes all over the slots, too.
// The entry point may have no way into a cluster that was added later.
func (w *Walker) Scatter(s *store.Store) {
	if w.graph.NSG {
		w.scatter(s, scatterPiece)
	}
}

// scatter visits n slots at even distances. Near vectors lie in near slots, so that is a sample of every region.
func (w *Walker) scatter(s *store.Store, n int) {
	var buffer [scatterPiece]uint32
	for first := 0; first < n; first += scatterPiece {
		starts := buffer[:0]
		for i := first; i < min(first+scatterPiece, n); i++ {
			slot := evenlySpaced(i, n, s.Count)
			if s.Live == s.Count || s.Visible(slot) {
				starts = append(starts, slot)
			}
		}
		w.visit(starts...)
	}
}

// evenlySpaced is the middle slot of the i-th of n equal parts of count slots.
func evenlySpaced(i, n, count int) uint32 { return uint32((2*i + 1) * count / (2 * n)) }

// Descend follows the upper levels greedily down to the bottom one.
func (w *Walker) Descend() {
	for level := w.graph.Levels - 1; level > 0; level-- {
		w.Explore(level, 1)
	}
}

// Explore searches a level until the best beam candidates have all been expanded.
func (w *Walker) Explore(level, beam int) {
	w.enter(level, beam)
	w.stepUntilStopped()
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

// firstCandidates are the best n, or all if there are fewer.
func (w *Walker) firstCandidates(n int) []vectors.Candidate {
	return w.queue.Entries[:min(n, len(w.queue.Entries))]
}

// enter moves to a level. What was scored on the levels above stays in the queue, since it exists here too.
func (w *Walker) enter(level, beam int) {
	w.queue.Reopen()
	w.aim(level, beam)
}

// aim sets the level and the beam of the next steps.
func (w *Walker) aim(level, beam int) {
	w.level = level
	w.beam = beam
	w.stop = stopRule{}
	w.paths = 1
	w.maxPaths = w.pathsFor(beam)
}

// prepare readies an empty walk over the slots below count, whose steps expand up to maxLists nodes.
func (w *Walker) prepare(g *graph.Graph, count int, target vectors.Scorer, capacity, maxLists int) error {
	w.forget()
	w.queue.Clear()
	w.graph = g
	w.target = target
	words := count/64 + 1
	if err := w.visitedWords.Reserve(words); err != nil {
		return err
	}
	if err := w.reserve(count, capacity, maxLists); err != nil {
		return err
	}
	w.ceiling = vectors.LastCandidate
	w.ablation = 0
	w.Scored = 0
	w.Steps = 0
	w.visited = simd.Visited{Words: w.visitedWords.Items[:words], Limit: uint32(count)}
	w.visited.Mark(w.visited.Limit) // This bit stands for every link from the limit on.
	return nil
}

// prepareFor is prepare for a walk that takes over from another under a plan.
func (w *Walker) prepareFor(p *plan, capacity, maxLists int) error {
	if err := w.prepare(p.Graph, p.View.Count, p.Scorer, capacity, maxLists); err != nil {
		return err
	}
	if p.Acorn {
		return w.beginAcorn(p.Mask.Words())
	}
	return nil
}

// reserve makes room for a queue and its steps. It keeps what is in the queue and on the trail.
func (w *Walker) reserve(count, capacity, maxLists int) error {
	_, width := w.graph.Lists(0)
	stepLinks := max(maxLists, gatherLists) * width
	kept := len(w.trail)
	expectedRows := min(kept+capacity*width, count)
	trailRoom := max(count/64, minTrail, expectedRows) + stepLinks + simd.LinkAlignment
	if err := w.trailMemory.Regrow(kept, trailRoom); err != nil {
		return err
	}
	w.trail = w.trailMemory.Items[:kept:trailRoom]
	if err := w.trailScores.Regrow(kept, trailRoom); err != nil {
		return err
	}
	if err := w.picks.Reserve(2 * maxLists); err != nil { // for this step's picks, and a look at the next
		return err
	}
	if w.acorn {
		if err := w.reserveThrough(); err != nil {
			return err
		}
	}
	return w.queue.Resize(capacity, stepLinks)
}

// Release frees the walker's memory.
func (w *Walker) Release() {
	arena.ReleaseAll([]arena.Shared{
		&w.visitedWords, &w.passedWords, &w.through, &w.trailMemory,
		&w.picks, &w.trailScores, &w.upperMemory, &w.gatheredMemory,
	})
	w.queue.Release()
	w.spare.Release()
	*w = Walker{}
}
