package build

import (
	"slices"

	"annpar/core/graphindex/graph"
	"annpar/core/store"
)

// Pruning can drop the last link to an outlier, a cluster or a duplicate. So each node has one link to it that is
// never pruned, its anchor. The anchors form a tree under the graph's root, and stand first in their lists on level 0.
// The node that has the link is the parent, and has room for only a few.

// An orphan is a node, with all that hangs from it, to be anchored at or under another.
type orphan struct{ slot, under uint32 }

// chooseParents enters a batch in the graph's shape, and notes for each node the
// nearest of its links that has room to anchor it. It returns the nodes that have none.
func (r *reverseLinks) chooseParents(g *graph.Graph, batch []uint32) (orphans []orphan) {
	nodes := g.Nodes.Items
	room := g.AnchorRoom()
	hasRoom := func(slot uint32) bool { return int(nodes[slot].Anchored) < room }
	for i, slot := range batch {
		links := g.Links(0, slot)
		if nodes[slot].Duplicate { // duplicates stay together, so that a walk which finds one finds all
			links = links[:1]
		}
		parent := uint32(graph.NoLink)
		nearestWithRoom := slices.IndexFunc(links, hasRoom)
		switch {
		case nearestWithRoom >= 0:
			parent = links[nearestWithRoom]
			g.Edit(parent).Anchored++
		case len(links) > 0:
			orphans = append(orphans, orphan{slot: slot, under: links[0]})
		case g.Levels > 0:
			orphans = append(orphans, orphan{slot: slot, under: g.Root})
		default:
			g.Root = slot
		}
		offerEntry(g, slot)
		r.parents.Items[i] = parent
	}
	// The counts were only tallies. linkBack raises them as it places the links.
	for _, parent := range r.parents.Items[:len(batch)] {
		if parent != graph.NoLink {
			g.Edit(parent).Anchored--
		}
	}
	return orphans
}

// offerEntry makes a node the entry point if it lies above the top level.
func offerEntry(g *graph.Graph, slot uint32) {
	if level := int(g.Nodes.Items[slot].Level); level >= g.Levels {
		g.Entry = slot
		g.Levels = level + 1
	}
}

// adopt anchors orphans, and those that it makes on its way down the tree. Only one thread may at a time.
func (w *worker) adopt(orphans ...orphan) {
	for i := 0; i < len(orphans); i++ {
		slot := orphans[i].slot
		parent := orphans[i].under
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

// nextParent is the nearest to slot of the nodes that parent anchors and, if it has room, of parent itself.
func (w *worker) nextParent(slot, parent uint32) uint32 {
	options := append(w.slots[:0], w.view.Graph.Anchors(parent)...)
	if len(options) < w.view.Graph.AnchorRoom() {
		options = append(options, parent)
	}
	from := w.floats.from(slot)
	from.Score(options, w.scores)

	// Among equals the parent wins, and else a random one, which keeps a tree of duplicates shallow.
	lot := func(i int) uint64 { return store.Mix(uint64(slot)<<32 | uint64(options[i])) }
	best := 0
	for i := range options {
		isNearer := w.scores[i] < w.scores[best]
		isTied := w.scores[i] == w.scores[best]
		winsTie := options[i] == parent || lot(i) < lot(best)
		if isNearer || (isTied && winsTie) {
			best = i
		}
	}
	return options[best]
}

// anchor makes a parent that has room anchor a slot.
func (w *worker) anchor(parent, slot uint32) {
	g := w.view.Graph
	w.linkAfterAnchors(parent, slot)
	g.Edit(parent).Anchored++
	// A walk may meet any of some duplicates first, and has to climb their tree to find the rest.
	if g.Nodes.Items[slot].Duplicate && !slices.Contains(g.Links(0, slot), parent) {
		w.linkAfterAnchors(slot, parent)
	}
}

// linkAfterAnchors makes a link the first after a node's anchors. A full list loses its last.
func (w *worker) linkAfterAnchors(from, to uint32) {
	g := w.view.Graph
	links := w.copyOfLinks(0, from)
	if known := slices.Index(links, to); known >= 0 {
		links = slices.Delete(links, known, known+1)
	}
	links = slices.Insert(links, len(g.Anchors(from)), to)
	g.SetLinks(0, from, links[:min(len(links), g.Degree)])
}

// anchorNearby tries to anchor an orphan at the nearest of its own links, where walks towards it pass.
// That link must not hang from the orphan, so it gives up if too many do to tell.
func (w *worker) anchorNearby(slot uint32) (anchored bool) {
	g := w.view.Graph
	if g.Nodes.Items[slot].Duplicate {
		return false
	}
	subtree := append(w.links[:0], slot)
	for i := 0; i < len(subtree); i++ {
		subtree = append(subtree, g.Anchors(subtree[i])...)
		if len(subtree) > SmallBatch {
			return false
		}
	}
	isUnfit := func(link uint32) bool {
		return w.view.IsCondemned(link) || len(g.Anchors(link)) == g.AnchorRoom() || slices.Contains(subtree, link)
	}
	options := slices.DeleteFunc(w.copyOfLinks(0, slot), isUnfit)
	w.takeNearest(w.spaceOf(slot), slot, options, 1)
	if len(w.candidates) == 0 {
		return false
	}
	w.anchor(w.candidates[0].Slot(), slot)
	return true
}

// disown turns a node's anchors to condemned nodes into plain links, and appends the orphans that this leaves.
// A condemned node is a removed one that the sweep is unlinking.
func (w *worker) disown(parent uint32, orphans []orphan) []orphan {
	if !w.view.Sweeping() {
		return orphans
	}
	g := w.view.Graph
	for {
		anchors := g.Anchors(parent)
		i := slices.IndexFunc(anchors, w.view.IsCondemned)
		if i < 0 {
			return orphans
		}
		orphans = w.survivorsUnder(anchors[i], parent, orphans)
		links := w.copyOfLinks(0, parent)
		last := len(anchors) - 1
		links[i], links[last] = links[last], links[i]
		g.SetLinks(0, parent, links)
		g.Edit(parent).Anchored--
	}
}

// survivorsUnder appends the topmost nodes under a condemned one that are not condemned themselves, as orphans for an heir.
func (w *worker) survivorsUnder(condemned, heir uint32, orphans []orphan) []orphan {
	stack := []uint32{condemned}
	for len(stack) > 0 {
		slot := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if w.view.IsCondemned(slot) {
			stack = append(stack, w.view.Graph.Anchors(slot)...)
		} else {
			orphans = append(orphans, orphan{slot: slot, under: heir})
		}
	}
	return orphans
}
