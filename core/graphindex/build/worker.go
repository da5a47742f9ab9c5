package build

import (
	"math"
	"math/bits"
	"slices"

	"annpar/core/graphindex/walk"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
)

// A worker is one thread's part in a build.
type worker struct {
	view          *linkedView
	walker        walk.Walker
	wasted        int // about how many rows it has scored for the sake of removed nodes
	codes, floats space

	scratch            quant.Scratch
	row                store.Buffer
	candidates, fresh  []vectors.Candidate
	gaps               []byte
	slots, links, kept []uint32
	scores, distances  []float32
	met                slotSet
}

func newWorker(degree, beam int) *worker {
	n := max(beam, 6*degree) + SmallBatch // the most candidates that links are chosen from
	room := n + simd.MergeMost + simd.KeySlack
	return &worker{
		candidates: make([]vectors.Candidate, 0, room), fresh: make([]vectors.Candidate, room), gaps: make([]byte, room/4+1),
		met:   make(slotSet, 2<<bits.Len(uint(n+1))),
		slots: make([]uint32, n), links: make([]uint32, 0, n), kept: make([]uint32, 0, degree),
		scores: make([]float32, n), distances: make([]float32, n),
	}
}

func (w *worker) bind(view *linkedView) {
	w.view, w.codes, w.floats = view, codeSpace(view), floatSpace(view)
}

// spaceOf is where a node's neighbours can be told apart.
func (w *worker) spaceOf(slot uint32) *space {
	if w.view.Graph.Nodes.Items[slot].Crowded || !w.codes.onCodes {
		return &w.floats
	}
	return &w.codes
}

// An insertion links a slot to the graph as it stood before its batch, without the
// replaced nodes and as far as count, and to mates, which precede it in the batch.
type insertion struct {
	slot            uint32
	mates, replaced []uint32
	count, beam     int
}

type outcome int

const (
	linked     outcome = iota
	unresolved         // the codes are too coarse here
	deserted           // nearly all that the walk found has been removed
)

// link gives a new node its own links. It tries codes first, then floats.
func (w *worker) link(in insertion) error {
	node := w.view.Graph.Edit(in.slot)
	node.Anchored, node.Crowded = 0, false
	for beam := in.beam; ; {
		switch result, err := w.chooseLinks(w.spaceOf(in.slot), in, beam); {
		case err != nil || result == linked:
			return err
		case result == unresolved:
			node.Crowded = true
		default:
			w.wasted += w.walker.Scored + 4*beam
			beam = min(4*beam, in.count+1)
		}
	}
}

func (w *worker) chooseLinks(s *space, in insertion, beam int) (outcome, error) {
	g := w.view.Graph
	node := g.Edit(in.slot)
	if g.Levels > 0 {
		if err := w.walker.Start(g, in.count, s.from(in.slot), beam); err != nil {
			return 0, err
		}
		if w.view.Count > 0 {
			w.walker.Scatter(&w.view.Store)
		}
	}
	for level := max(int(node.Level), g.Levels-1); level >= 0; level-- {
		if level > int(node.Level) {
			w.walker.Explore(level, 1)
			continue
		}
		w.candidates = w.candidates[:0]
		target := s.from(in.slot) // pruning has reused the scratch that the walk's query lies in
		if level < g.Levels {
			w.walker.Explore(level, beam)
			found := w.walker.Candidates()
			if w.takeLive(found, in); level == 0 && len(found) == beam && len(w.candidates) < (in.beam+3)/4 {
				return deserted, nil
			}
		}
		present := w.slots[:0]
		for _, mate := range in.mates {
			if int(g.Nodes.Items[mate].Level) >= level {
				present = append(present, mate)
			}
		}
		w.consider(&target, present, in.beam)
		if level == 0 && s.onCodes && !w.codesResolve(in.slot, w.candidates) {
			return unresolved, nil
		}
		node.Copy = len(w.candidates) > 0 && w.candidates[0].Score() <= s.nearZero()
		links := w.prune(s, g.MaxLinks(level))
		if level == 0 {
			links = w.withShortcuts(s, links)
		}
		g.InitLinks(level, in.slot, links)
	}
	return linked, nil
}

// takeLive makes candidates of the nearest found nodes that are neither removed nor being replaced.
func (w *worker) takeLive(found []vectors.Candidate, in insertion) {
	for _, candidate := range found {
		slot := candidate.Slot()
		if len(w.candidates) < in.beam && w.isLive(slot) && !slices.Contains(in.replaced, slot) {
			w.candidates = append(w.candidates, candidate)
		}
	}
}

func (w *worker) isLive(slot uint32) bool {
	return w.view.Live == w.view.Count || w.view.Records.Items[slot].Removed == store.Never
}

// consider scores slots and sorts them in among the candidates, of which it keeps limit.
func (w *worker) consider(target *vectors.Scorer, slots []uint32, limit int) {
	target.Score(slots, w.scores)
	for fresh := simd.Admit(slots, w.scores, store.Unbounded, w.fresh); len(fresh) > 0; {
		n := min(len(fresh), simd.MergeMost)
		simd.Merge(w.candidates, fresh[:n], w.gaps)
		w.candidates, fresh = w.candidates[:min(len(w.candidates)+n, limit)], fresh[n:]
	}
}

// prune chooses up to limit of the candidates, nearest first, and passes over any
// that is nearer to a chosen one than to the node, or is a copy of a chosen one.
func (w *worker) prune(s *space, limit int) []uint32 {
	slots, distances := w.slots[:len(w.candidates)], w.distances[:len(w.candidates)]
	chosen, least := w.links[:0], math.Nextafter32(s.nearZero(), 1)
	for i, candidate := range w.candidates {
		slots[i], distances[i] = candidate.Slot(), max(candidate.Score(), least)
	}
	for len(slots) > 0 {
		if chosen = append(chosen, slots[0]); len(chosen) == limit {
			break
		}
		nearest := s.from(slots[0])
		slots, distances = slots[1:], distances[1:]
		nearest.ScoreCached(slots, w.scores)
		kept := 0
		distances = distances[:len(slots)]
		for i, apart := range w.scores[:len(slots)] {
			distance, keep := distances[i], 0
			if slots[kept], distances[kept] = slots[i], distance; apart >= distance {
				keep = 1
			}
			kept += keep
		}
		slots, distances = slots[:kept], distances[:kept]
	}
	return chosen
}

// Pruning leaves rows that lie along a line, as those with a timestamp do, with hardly more than
// the next on each side. A walk on such a chain takes a step for each row, and one lost link cuts it.
const fewLinks, linksWithShortcuts = 3, 8

// withShortcuts adds the candidates at ranks that double to pruned links that are too few.
func (w *worker) withShortcuts(s *space, links []uint32) []uint32 {
	if len(links) > fewLinks {
		return links
	}
	limit, lastScore := min(linksWithShortcuts, w.view.Graph.Degree), s.nearZero()
	for rank := 2; rank < len(w.candidates) && len(links) < limit; rank *= 2 {
		candidate := w.candidates[rank]
		// Copies have links of their own kind, and two at one distance may be copies.
		if candidate.Score() > lastScore && !slices.Contains(links, candidate.Slot()) {
			links = append(links, candidate.Slot())
			lastScore = candidate.Score()
		}
	}
	return links
}

// chooseAnew prunes options for a node that has links already.
//
// Copies of one vector hang from the first in a tree of anchors, and each has one
// other link to a copy: an earlier one. So a walk can get from any to all. To keep
// that link, the copies that the node anchors are not among the choices.
func (w *worker) chooseAnew(s *space, slot uint32, options, anchors []uint32, limit int) []uint32 {
	from := s.from(slot)
	w.candidates = w.candidates[:0]
	w.consider(&from, options, 2*limit)
	if zero := s.nearZero(); len(w.candidates) > 0 && w.candidates[0].Score() <= zero {
		w.candidates = slices.DeleteFunc(w.candidates, func(c vectors.Candidate) bool {
			return c.Score() <= zero && slices.Contains(anchors, c.Slot())
		})
	}
	return w.prune(s, limit)
}

// linkBack adds links from target to the sources of some requests, at most SmallBatch.
func (w *worker) linkBack(level int, target uint32, requests []request) {
	g := w.view.Graph
	node := g.Edit(target)
	links, anchored := append(w.slots[:0], g.Links(level, target)...), 0
	if level == 0 {
		anchored = int(node.Anchored)
	}
	s := w.spaceOf(target)
	for _, r := range requests {
		if slices.Contains(links, r.source()) {
			continue
		}
		if links = append(links, r.source()); r.anchors() {
			links[anchored], links[len(links)-1] = r.source(), links[anchored]
			anchored++
			node.Anchored++
		}
		if g.Nodes.Items[r.source()].Crowded {
			s = &w.floats
		}
	}
	if limit := g.MaxLinks(level); len(links) > limit {
		kept := append(w.kept[:0], links[:anchored]...)
		links = fillUp(kept, w.chooseAnew(s, target, links, kept, limit), limit)
	}
	g.SetLinks(level, target, links)
}

// fillUp appends those of the chosen, which are distinct, that links does not have, up to a length.
func fillUp(links, chosen []uint32, limit int) []uint32 {
	had := links
	for _, slot := range chosen {
		if len(links) < limit && !slices.Contains(had, slot) {
			links = append(links, slot)
		}
	}
	return links
}
