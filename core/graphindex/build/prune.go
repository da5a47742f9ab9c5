package build

import (
	"math"
	"slices"

	"annpar/core/vectors"
)

// A node's nearest neighbours often lie in one direction. Pruning keeps those that lead in different ones, as
// HNSW's heuristic does. It chooses among the worker's candidates, which are in order of their distance from the node.

// prune chooses up to limit of the candidates, nearest first. It passes over any
// that is nearer to a chosen one than to the node, or is a duplicate of a chosen one.
func (w *worker) prune(s *space, limit int) []uint32 {
	slots := w.slots[:len(w.candidates)]
	distances := w.distances[:len(w.candidates)]
	least := math.Nextafter32(s.nearZero(), 1) // so that duplicates are always nearer to each other than to the node
	for i, candidate := range w.candidates {
		slots[i] = candidate.Slot()
		distances[i] = max(candidate.Score(), least)
	}
	chosen := w.links[:0]
	for len(slots) > 0 {
		chosen = append(chosen, slots[0])
		if len(chosen) == limit {
			break
		}
		nearest := s.from(slots[0])
		slots = slots[1:]
		distances = distances[1:][:len(slots)]
		nearest.ScoreCached(slots, w.scores)

		// Each is moved up whether it is kept or not. That compiles to no branch, which would be mispredicted.
		kept := 0
		for i, apart := range w.scores[:len(slots)] {
			distance := distances[i]
			slots[kept] = slots[i]
			distances[kept] = distance
			keep := 0
			if apart >= distance {
				keep = 1
			}
			kept += keep
		}
		slots = slots[:kept]
		distances = distances[:kept]
	}
	return chosen
}

// Pruning leaves rows that lie along a line, as those with a timestamp do, with hardly more than
// the next on each side. A walk on such a chain takes a step for each row, and one lost link cuts it.
const (
	fewLinks           = 3
	linksWithShortcuts = 8
)

// withShortcuts adds the candidates at ranks 2, 4, 8 and so on to pruned links that are too few.
func (w *worker) withShortcuts(s *space, links []uint32) []uint32 {
	if len(links) > fewLinks {
		return links
	}
	limit := min(linksWithShortcuts, w.view.Graph.Degree)
	lastScore := s.nearZero()
	for rank := 2; rank < len(w.candidates) && len(links) < limit; rank *= 2 {
		candidate := w.candidates[rank]
		// Duplicates have links of their own kind, and two at one distance may be duplicates.
		if candidate.Score() > lastScore && !slices.Contains(links, candidate.Slot()) {
			links = append(links, candidate.Slot())
			lastScore = candidate.Score()
		}
	}
	return links
}

// chooseAnew prunes options for a node that has links already.
//
// Duplicates of one vector hang from the first in a tree of anchors, and each has one
// other link to a duplicate: an earlier one. So a walk can get from any to all. To keep
// that link, the duplicates that the node anchors are not among the choices.
func (w *worker) chooseAnew(s *space, slot uint32, options, anchors []uint32, limit int) []uint32 {
	w.takeNearest(s, slot, options, 2*limit)
	if w.hasDuplicate(s) {
		zero := s.nearZero()
		w.candidates = slices.DeleteFunc(w.candidates, func(c vectors.Candidate) bool {
			return c.Score() <= zero && slices.Contains(anchors, c.Slot())
		})
	}
	return w.prune(s, limit)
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
