package build

import (
	"slices"

	"annpar/core/graphindex/graph"
	"annpar/core/store"
)

// Pruning can drop the last link to an outlier, a cluster or a duplicate. So each
// node has one link to it that is never pruned, and these anchors form a tree.

// An orphan is a node, with all that hangs from it, to be anchored at or under another.
type orphan struct{ slot, under uint32 }

// chooseAnchors enters a batch in the graph's shape, and notes for each node the
// nearest of its links that has room to anchor it. It returns the nodes that have none.
func (r *reverseLinks) chooseAnchors(g *graph.Graph, batch []uint32) (orphans []orphan) {
	nodes, room := g.Nodes.Items, uint8(g.AnchorRoom())
	for i, slot := range batch {
		links, anchor := g.Links(0, slot), uint32(graph.NoLink)
		if nodes[slot].Copy { // copies stay together, so that a walk which finds one finds all
			links = links[:1]
		}
		if j := slices.IndexFunc(links, func(link uint32) bool { return nodes[link].Anchored < room }); j >= 0 {
			anchor = links[j]
			g.Edit(anchor).Anchored++
		} else if len(links) > 0 {
			orphans = append(orphans, orphan{slot, links[0]})
		} else if g.Levels > 0 {
			orphans = append(orphans, orphan{slot, g.Root})
		} else {
			g.Root = slot
		}
		if level := int(nodes[slot].Level); level >= g.Levels {
			g.Entry, g.Levels = slot, level+1
		}
		r.anchors.Items[i] = anchor
	}
	// The counts were only tallies. linkBack raises them as it places the links.
	for _, anchor := range r.anchors.Items[:len(batch)] {
		if anchor != graph.NoLink {
			g.Edit(anchor).Anchored--
		}
	}
	return orphans
}

// adopt anchors orphans, and those that it makes on its way down the tree. Only one thread may at a time.
func (w *worker) adopt(orphans ...orphan) {
	for i := 0; i < len(orphans); i++ {
		slot, parent := orphans[i].slot, orphans[i].under
		for {
			orphans = w.disown(parent, orphans)
			next := w.nextParent(slot, parent)
			if next == parent {
				break
			}
			parent = next
		}
		w.anchor(parent, slot)
	}
}

// anchor makes a parent that has room anchor a slot.
func (w *worker) anchor(parent, slot uint32) {
	g := w.view.Graph
	w.linkAfterAnchors(parent, slot)
	g.Edit(parent).Anchored++
	// A walk may meet any of some copies first, and has to climb their tree to find the rest.
	if g.Nodes.Items[slot].Copy && !slices.Contains(g.Links(0, slot), parent) {
		w.linkAfterAnchors(slot, parent)
	}
}

// linkAfterAnchors makes a link the first after a node's anchors. A full list loses its last.
func (w *worker) linkAfterAnchors(from, to uint32) {
	g := w.view.Graph
	links := append(w.slots[:0], g.Links(0, from)...)
	if known := slices.Index(links, to); known >= 0 {
		links = slices.Delete(links, known, known+1)
	}
	links = slices.Insert(links, len(g.Anchors(from)), to)
	g.SetLinks(0, from, links[:min(len(links), g.Degree)])
}

// anchorNearby tries to anchor an orphan at the nearest of its own links, where walks
// towards it pass. That must not hang from the orphan, which only a small family can show.
func (w *worker) anchorNearby(o orphan) bool {
	g, family := w.view.Graph, append(w.links[:0], o.slot)
	for i := 0; i < len(family); i++ {
		if family = append(family, g.Anchors(family[i])...); len(family) > SmallBatch || g.Nodes.Items[o.slot].Copy {
			return false
		}
	}
	options := slices.DeleteFunc(append(w.slots[:0], g.Links(0, o.slot)...), func(link uint32) bool {
		return w.view.IsCondemned(link) || len(g.Anchors(link)) == g.AnchorRoom() || slices.Contains(family, link)
	})
	from := w.spaceOf(o.slot).from(o.slot)
	w.candidates = w.candidates[:0]
	if w.consider(&from, options, 1); len(w.candidates) == 0 {
		return false
	}
	w.anchor(w.candidates[0].Slot(), o.slot)
	return true
}

// nextParent is the nearest to slot of the nodes that parent anchors and, if it has room, of parent itself.
func (w *worker) nextParent(slot, parent uint32) uint32 {
	options := append(w.slots[:0], w.view.Graph.Anchors(parent)...)
	if len(options) < w.view.Graph.AnchorRoom() {
		options = append(options, parent)
	}
	from := w.floats.from(slot)
	from.Score(options, w.scores)
	// Among equals the parent wins, and else a random one, which keeps a tree of copies shallow.
	best, last := 0, len(options)-1
	for i := range options {
		wins := i == last && options[i] == parent || store.Mix(uint64(slot)<<32|uint64(options[i])) < store.Mix(uint64(slot)<<32|uint64(options[best]))
		if w.scores[i] < w.scores[best] || w.scores[i] == w.scores[best] && wins {
			best = i
		}
	}
	return options[best]
}

// disown turns a node's anchors to condemned nodes into plain links, and appends the orphans that leaves.
func (w *worker) disown(parent uint32, orphans []orphan) []orphan {
	g := w.view.Graph
	for w.view.Sweeping() {
		anchors := g.Anchors(parent)
		i, last := slices.IndexFunc(anchors, w.view.IsCondemned), len(anchors)-1
		if i < 0 {
			break
		}
		orphans = w.survivorsUnder(anchors[i], parent, orphans)
		links := append(w.slots[:0], g.Links(0, parent)...)
		links[i], links[last] = links[last], links[i]
		g.SetLinks(0, parent, links)
		g.Edit(parent).Anchored--
	}
	return orphans
}

// survivorsUnder appends the topmost nodes under a condemned one that are not condemned themselves.
func (w *worker) survivorsUnder(condemned, heir uint32, orphans []orphan) []orphan {
	for stack := []uint32{condemned}; len(stack) > 0; {
		slot := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; w.view.IsCondemned(slot) {
			stack = append(stack, w.view.Graph.Anchors(slot)...)
		} else {
			orphans = append(orphans, orphan{slot, heir})
		}
	}
	return orphans
}
