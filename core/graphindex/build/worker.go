package build

import (
	"slices"

	"annpar/core/graphindex/walk"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
)

// A worker is one thread's part in a build. It collects candidates for one node's links at a time, and then prunes them.
type worker struct {
	view          *linkedView
	walker        walk.Walker
	wasted        int // about how many rows it has scored for the sake of removed nodes
	codes, floats space

	candidates []vectors.Candidate // in order

	// The rest is scratch memory, which any method may overwrite.
	scratch            quant.Scratch
	row                store.Buffer
	fresh              []vectors.Candidate
	gaps               []byte
	slots, links, kept []uint32
	scores, distances  []float32
	met                slotSet
}

// A repair chooses links from up to this many times as many nodes as a list holds.
const repairLists = 6

func newWorker(degree, beam int) *worker {
	n := max(beam, repairLists*degree) + SmallBatch // the most candidates that links are chosen from
	room := n + simd.MergeMost + simd.KeySlack
	return &worker{
		candidates: make([]vectors.Candidate, 0, room),
		fresh:      make([]vectors.Candidate, room),
		gaps:       make([]byte, room/4+1),
		slots:      make([]uint32, n),
		links:      make([]uint32, 0, n),
		kept:       make([]uint32, 0, degree),
		scores:     make([]float32, n),
		distances:  make([]float32, n),
		met:        newSlotSet(n + 1),
	}
}

func (w *worker) bind(view *linkedView) {
	w.view = view
	w.codes = codeSpace(view)
	w.floats = floatSpace(view)
}

// spaceOf is where a node's neighbours can be told apart.
func (w *worker) spaceOf(slot uint32) *space {
	if w.view.Graph.Nodes.Items[slot].Crowded || !w.codes.onCodes {
		return &w.floats
	}
	return &w.codes
}

// isLive reports whether a slot has not been removed. It need not be visible yet.
func (w *worker) isLive(slot uint32) bool {
	return w.view.Live == w.view.Count || w.view.Records.Items[slot].Removed == store.Never
}

// copyOfLinks copies a node's list to w.slots, where it can be changed and has room to grow.
func (w *worker) copyOfLinks(level int, slot uint32) []uint32 {
	return append(w.slots[:0], w.view.Graph.Links(level, slot)...)
}

// takeLive makes the candidates up to limit of the nearest that the walker has found, without removed nodes and some others.
func (w *worker) takeLive(limit int, others []uint32) {
	w.candidates = w.candidates[:0]
	for _, candidate := range w.walker.Candidates() {
		slot := candidate.Slot()
		if len(w.candidates) < limit && w.isLive(slot) && !slices.Contains(others, slot) {
			w.candidates = append(w.candidates, candidate)
		}
	}
}

// takeNearest makes the candidates up to limit of some options, by their distance from a slot.
func (w *worker) takeNearest(s *space, slot uint32, options []uint32, limit int) {
	from := s.from(slot)
	w.candidates = w.candidates[:0]
	w.consider(&from, options, limit)
}

// consider scores slots and sorts them in among the candidates, of which it keeps limit.
func (w *worker) consider(target *vectors.Scorer, slots []uint32, limit int) {
	target.Score(slots, w.scores)
	fresh := simd.Admit(slots, w.scores, store.Unbounded, w.fresh)
	for len(fresh) > 0 {
		n := min(len(fresh), simd.MergeMost)
		simd.Merge(w.candidates, fresh[:n], w.gaps)
		w.candidates = w.candidates[:min(len(w.candidates)+n, limit)]
		fresh = fresh[n:]
	}
}

// hasDuplicate reports whether the nearest candidate lies exactly on the node.
func (w *worker) hasDuplicate(s *space) bool {
	return len(w.candidates) > 0 && w.candidates[0].Score() <= s.nearZero()
}
