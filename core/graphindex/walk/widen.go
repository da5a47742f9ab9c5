package walk

import (
	"math"
	"slices"

	"annpar/core/simd"
	"annpar/core/vectors"
)

// A walk that is unsure goes on with a wider beam. Its queue has dropped the candidates that
// it now needs, but its trail has every row that it scored, so the queue is filled from there.

const (
	// The bottom level's beam is this many times that of level 1.
	upperDivisor = 4
	// A queue takes in so many candidates at a time, which is within what any step may offer it.
	offerPiece = 256
)

// frontier is the last candidate that a stopped walk has expanded, or one below all if it has expanded none.
func (w *Walker) frontier() vectors.Candidate {
	if w.queue.Cursor == 0 {
		return 0
	}
	return w.queue.Entries[w.queue.Cursor-1] | vectors.Expanded
}

// widen readies a stopped walk to go on under a wider plan. It reports false if the trail is not whole.
func (w *Walker) widen(p *plan) (bool, error) {
	if w.trailLost || w.queue.Cursor == 0 {
		return false, nil
	}
	frontier := w.frontier()
	known := len(w.trail)
	if err := w.keepExpanded(p, p.Pool, mostPaths(p.Pool)); err != nil {
		return false, err
	}
	err := w.branchOut(p, upperBeam(p), func() error {
		w.Explore(1, upperBeam(p))
		return nil
	})
	if err != nil || w.trailLost {
		return false, err
	}
	w.refill(known, frontier)
	w.aim(0, p.beam)
	w.paths = w.maxPaths
	return true, nil
}

// upperBeam is the beam on level 1.
func upperBeam(p *plan) int { return max(p.beam/upperDivisor, 1) }

// keepExpanded cuts the queue at the frontier, and makes room for a wider walk.
func (w *Walker) keepExpanded(p *plan, capacity, maxLists int) error {
	w.queue.Entries = w.queue.Entries[:w.queue.Cursor]
	w.target = p.Scorer
	w.ceiling = vectors.LastCandidate
	return w.reserve(p.View.Count, max(capacity, w.queue.Cursor), maxLists)
}

// refill offers the queue what it lacks of the trail: the first known rows from beyond the frontier, and all later ones.
func (w *Walker) refill(known int, frontier vectors.Candidate) {
	known = min(known, len(w.trail)) // the trail may have started again
	w.reoffer(0, known, frontier, vectors.LastCandidate)
	w.reoffer(known, len(w.trail), 0, vectors.LastCandidate)
}

// reoffer offers the queue those of a part of the trail that lie above one candidate, and up to another.
func (w *Walker) reoffer(start, end int, above, upTo vectors.Candidate) {
	upTo = min(upTo, vectors.LastWithScore(math.MaxFloat32)) // skipped slots have an infinite score
	q := &w.queue
	w.work.Links += end - start
	for ; start < end; start += offerPiece {
		slots := w.trail[start:min(start+offerPiece, end)]
		limit := min(q.Threshold(), upTo).Score()
		admitted := simd.Admit(slots, w.trailScores.Items[start:], limit, q.Admitted)
		kept := 0
		for _, candidate := range admitted {
			admitted[kept] = candidate
			if candidate > above {
				kept++
			}
		}
		q.Merge(admitted[:kept])
	}
}

// branchOut looks for other regions that are about as near as the one that the walk is in, and puts
// them on the trail. The neighbours of a query between clusters are in several, which the bottom level hardly links.
// explore searches level 1, from a queue of some capacity.
func (w *Walker) branchOut(p *plan, capacity int, explore func() error) error {
	if err := w.spare.Reset(capacity, w.queue.Step); err != nil {
		return err
	}
	swapQueues := func() { w.queue, w.spare = w.spare, w.queue }
	swapQueues()
	defer swapQueues()
	if w.graph.Levels < 2 || w.acorn {
		w.scatter(&p.View.Store, p.beam)
		return nil
	}
	if err := w.listUpper(); err != nil {
		return err
	}
	for piece := range slices.Chunk(w.upper, offerPiece) {
		fresh := w.queue.Admitted[:0]
		threshold := w.queue.Threshold()
		for _, candidate := range piece {
			if candidate < threshold {
				fresh = append(fresh, candidate)
			}
		}
		w.queue.Merge(fresh)
	}
	return explore()
}

// listUpper brings the list of the trail's nodes that lie on level 1 up to date.
func (w *Walker) listUpper() error {
	if err := w.upperMemory.Regrow(len(w.upper), len(w.trail)); err != nil {
		return err
	}
	w.upper = w.upperMemory.Items[:len(w.upper)]
	nodes := w.graph.Nodes.Items
	scores := w.scored()
	simd.Prefetch(nodes, 1, w.trail[w.upperChecked:])
	for i := w.upperChecked; i < len(w.trail); i++ {
		slot := w.trail[i]
		if nodes[slot].Level > 0 && scores[i] <= math.MaxFloat32 { // skipped slots have an infinite score
			w.upper = append(w.upper, vectors.NewCandidate(slot, scores[i]))
		}
	}
	w.work.Links += len(w.trail) - w.upperChecked
	w.upperChecked = len(w.trail)
	return nil
}
