package hnsw

import (
	"math"
	"slices"

	"annpar/core/search"
)

// A worker is one thread's part in a build.
type worker struct {
	view          *search.View
	walker        search.Walker
	codes, floats space

	code       []byte
	candidates []search.Candidate
	slots      []uint32
	scores     []float32
	distances  []float32
	links      []uint32
}

// scratchFor is the most candidates that a node's links are chosen from.
func scratchFor(view *search.View, beam int) int { return max(beam, view.Graph.Degree) + smallBatch }

func newWorker(view *search.View, beam int) *worker {
	n := scratchFor(view, beam)
	return &worker{
		view: view, codes: codeSpace(view), floats: floatSpace(view), code: make([]byte, view.Codes.Width),
		candidates: make([]search.Candidate, 0, n), slots: make([]uint32, n), links: make([]uint32, 0, n),
		scores: make([]float32, n), distances: make([]float32, n),
	}
}

// link gives a new node its own links, to the graph as it stood before the batch
// and to mates, which precede it in the batch. It tries codes first, then floats.
func (w *worker) link(slot uint32, mates []uint32, count, beam int) error {
	if w.view.Codes.Ready() {
		if resolved, err := w.linkIn(&w.codes, slot, mates, count, beam); resolved || err != nil {
			return err
		}
	}
	w.view.Graph.Nodes.Items[slot].Crowded = true
	_, err := w.linkIn(&w.floats, slot, mates, count, beam)
	return err
}

func (w *worker) linkIn(s *space, slot uint32, mates []uint32, count, beam int) (resolved bool, err error) {
	g := &w.view.Graph
	own, top := int(g.Nodes.Items[slot].Level), -1
	if g.Linked > 0 {
		top = g.Top
		if err := w.walker.Start(g, count, s.from(slot), beam); err != nil {
			return false, err
		}
	}
	for level := max(own, top); level >= 0; level-- {
		if level > own {
			w.walker.Explore(level, 1)
			continue
		}
		w.candidates = w.candidates[:0]
		target := s.from(slot) // pruning has reused the scratch that the walk's query lies in
		if level <= top {
			w.walker.Explore(level, beam)
			w.candidates = append(w.candidates, w.walker.Candidates()...)
		}
		present := w.slots[:0]
		for _, mate := range mates {
			if int(g.Nodes.Items[mate].Level) >= level {
				present = append(present, mate)
			}
		}
		w.consider(&target, present, beam)
		if level == 0 && s.onCodes && !w.codesResolve(slot, w.candidates) {
			return false, nil
		}
		g.InitLinks(level, slot, w.prune(s, g.MaxLinks(level)))
	}
	return true, nil
}

// consider scores slots and sorts them in among the candidates, of which it keeps limit.
func (w *worker) consider(target *search.Target, slots []uint32, limit int) {
	target.Score(slots, w.scores)
	for i, slot := range slots {
		candidate := search.NewCandidate(slot, w.scores[i])
		if len(w.candidates) < limit || candidate < w.candidates[limit-1] {
			place, _ := slices.BinarySearch(w.candidates, candidate)
			w.candidates = slices.Insert(w.candidates[:min(len(w.candidates), limit-1)], place, candidate)
		}
	}
}

// prune chooses up to limit of the candidates, nearest first, and passes over any
// that is nearer to a chosen one than to the node, or is a copy of a chosen one.
func (w *worker) prune(s *space, limit int) []uint32 {
	slots, distances := w.slots[:len(w.candidates)], w.distances[:len(w.candidates)]
	for i, candidate := range w.candidates {
		slots[i], distances[i] = candidate.Slot(), candidate.Score()
	}
	chosen := w.links[:0]
	for len(slots) > 0 {
		if chosen = append(chosen, slots[0]); len(chosen) == limit {
			break
		}
		nearest := s.from(slots[0])
		slots, distances = slots[1:], distances[1:]
		nearest.ScoreCached(slots, w.scores)
		kept := 0
		for i, apart := range w.scores[:len(slots)] {
			slots[kept], distances[kept] = slots[i], distances[i]
			keep := 0
			if apart >= max(distances[i], math.SmallestNonzeroFloat32) {
				keep = 1
			}
			kept += keep
		}
		slots, distances = slots[:kept], distances[:kept]
	}
	return chosen
}

// linkBack adds links from target to the sources of some requests, at most smallBatch.
func (w *worker) linkBack(level int, target uint32, requests []request) {
	g := &w.view.Graph
	node := &g.Nodes.Items[target]
	links, anchored := append(w.slots[:0], g.Links(level, target)...), 0
	if level == 0 {
		anchored = int(node.Anchored)
	}
	s := &w.codes
	if node.Crowded {
		s = &w.floats
	}
	for _, r := range requests {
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
		var buffer [maxAnchored + 1]uint32
		kept := append(buffer[:0], links[:anchored]...)
		from := s.from(target)
		w.candidates = w.candidates[:0]
		w.consider(&from, links, len(links))
		chosen := w.prune(s, limit)
		links = append(w.slots[:0], kept...)
		for _, slot := range chosen {
			if len(links) < limit && !slices.Contains(kept, slot) {
				links = append(links, slot)
			}
		}
	}
	g.SetLinks(level, target, links)
}
