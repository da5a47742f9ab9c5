package build

import "slices"

// A node is inserted in two steps. First it searches the graph and chooses its own links, which changes
// nothing that another walk reads. Then each node that it links to is asked to link back.

// A walk that has found mostly removed nodes is repeated with a beam this many times as wide.
const beamGrowth = 4

// An insertion is a new node, and what it may link to.
type insertion struct {
	slot     uint32
	mates    []uint32 // precede it in its batch, where no walk can find them
	replaced []uint32 // are about to be removed
	count    int      // its walk sees the slots below this
	beam     int
}

// An outcome is that of one try at choosing a node's links.
type outcome int

const (
	linked        outcome = iota
	tooCoarse             // the codes cannot rank its neighbours
	mostlyRemoved         // nearly all that the walk found has been removed
)

// link gives a new node its own links. It tries codes first, then floats.
func (w *worker) link(in insertion) error {
	node := w.view.Graph.Edit(in.slot)
	node.Anchored = 0
	node.Crowded = false
	beam := in.beam
	for {
		result, err := w.chooseLinks(w.spaceOf(in.slot), in, beam)
		if err != nil {
			return err
		}
		switch result {
		case linked:
			return nil
		case tooCoarse:
			node.Crowded = true
		case mostlyRemoved:
			w.wasted += w.walker.Scored + beamGrowth*beam
			beam = min(beamGrowth*beam, in.count+1)
		}
	}
}

// chooseLinks walks down the levels with some beam, and links a new node on each of its own.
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
	for level := g.Levels - 1; level > int(node.Level); level-- {
		w.walker.Explore(level, 1)
	}
	for level := int(node.Level); level >= 0; level-- {
		w.candidates = w.candidates[:0]
		target := s.from(in.slot) // Pruning overwrites the walk's query, and this puts it back.
		if level < g.Levels {
			w.walker.Explore(level, beam)
			w.takeLive(in.beam, in.replaced)
			mayBeMore := len(w.walker.Candidates()) == beam
			hasTooFew := beamGrowth*len(w.candidates) < in.beam
			if level == 0 && mayBeMore && hasTooFew {
				return mostlyRemoved, nil
			}
		}
		w.consider(&target, w.onLevel(level, in.mates), in.beam)
		if level == 0 && s.onCodes && !w.codesResolve(in.slot, w.candidates) {
			return tooCoarse, nil
		}
		node.Duplicate = w.hasDuplicate(s)
		links := w.prune(s, g.MaxLinks(level))
		if level == 0 {
			links = w.withShortcuts(s, links)
		}
		g.InitLinks(level, in.slot, links)
	}
	return linked, nil
}

// onLevel returns those of some nodes that a level has.
func (w *worker) onLevel(level int, slots []uint32) []uint32 {
	present := w.slots[:0]
	for _, slot := range slots {
		if int(w.view.Graph.Nodes.Items[slot].Level) >= level {
			present = append(present, slot)
		}
	}
	return present
}

// linkBack adds links from target to the sources of some requests, at most SmallBatch.
// A list that grows too long is pruned, except for the anchors at its start.
func (w *worker) linkBack(level int, target uint32, requests []linkRequest) {
	g := w.view.Graph
	node := g.Edit(target)
	links := w.copyOfLinks(level, target)
	anchored := 0
	if level == 0 {
		anchored = int(node.Anchored)
	}
	s := w.spaceOf(target)
	for _, r := range requests {
		if slices.Contains(links, r.source()) {
			continue
		}
		links = append(links, r.source())
		if r.isAnchor() {
			last := len(links) - 1
			links[anchored], links[last] = links[last], links[anchored]
			anchored++
			node.Anchored++
		}
		if g.Nodes.Items[r.source()].Crowded {
			s = &w.floats
		}
	}
	if limit := g.MaxLinks(level); len(links) > limit {
		anchors := append(w.kept[:0], links[:anchored]...)
		chosen := w.chooseAnew(s, target, links, anchors, limit)
		links = fillUp(anchors, chosen, limit)
	}
	g.SetLinks(level, target, links)
}
