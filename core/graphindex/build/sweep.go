package build

import (
	"slices"

	"annpar/core/store"
)

// Sweep unlinks condemned nodes from the next slots, up to n, and reports whether
// it has reached the last. It cannot be cancelled. Some node must not be condemned.
func (b *Builder) Sweep(n int) (done bool, err error) {
	view, first := b.view, b.worker(0)
	if view.Cursor == 0 {
		first.replaceStarts()
	}
	start, end := view.Cursor, min(view.Cursor+n, view.Count)
	for slot := uint32(start); slot < uint32(end); slot++ {
		if !view.IsCondemned(slot) {
			first.adopt(slices.DeleteFunc(first.disown(slot, nil), first.anchorNearby)...)
		}
	}
	err = b.budget.Uncancellable().For(end-start, 128, func(worker, from, to int) error {
		for slot := uint32(start + from); slot < uint32(start+to); slot++ {
			for level := 0; level <= int(view.Graph.Nodes.Items[slot].Level) && !view.IsCondemned(slot); level++ {
				b.worker(worker).repair(level, slot)
			}
		}
		return nil
	})
	view.Cursor = end
	return end == view.Count, err
}

// replaceStarts moves the root, the entry point and the seeds off condemned nodes.
func (w *worker) replaceStarts() {
	g, condemned := w.view.Graph, w.view.IsCondemned
	if condemned(g.Root) {
		orphans := w.survivorsUnder(g.Root, g.Root, nil)
		g.Root = orphans[0].slot
		for i := range orphans {
			orphans[i].under = g.Root
		}
		w.adopt(orphans[1:]...)
	}
	if condemned(g.Entry) {
		g.Levels = 0
		for slot := range uint32(w.view.Count) {
			if level := int(g.Nodes.Items[slot].Level); level >= g.Levels && !condemned(slot) {
				g.Entry, g.Levels = slot, level+1
			}
		}
	}
	lost := slices.Clone(g.Seeds())
	g.SeedCount = len(slices.DeleteFunc(g.Seeds(), condemned))
	for _, seed := range lost {
		for _, link := range g.Links(0, seed) {
			if condemned(seed) && !condemned(link) {
				w.offerSeed(link)
			}
		}
	}
}

// repair replaces a node's links to condemned nodes with diverse ones from among
// what those lead to. Its other links stay: pruning again would thin the graph with every sweep.
func (w *worker) repair(level int, slot uint32) {
	g, condemned := w.view.Graph, w.view.IsCondemned
	old := g.Links(level, slot)
	w.view.PrefetchRecords(old)
	if !slices.ContainsFunc(old, condemned) {
		return
	}
	w.met.reset(slot)
	reached, through := w.slots[:0], w.links[:0]
	meet := func(links []uint32) {
		for _, link := range links {
			if len(reached) == cap(reached) || len(through) == cap(through) || !w.met.add(link) {
				continue
			}
			if condemned(link) {
				through = append(through, link)
			} else {
				reached = append(reached, link)
			}
		}
	}
	meet(old)
	links, lost := append(w.kept[:0], reached...), len(through)
	for i := 0; i < len(through) && (i < lost || len(reached) < g.MaxLinks(level)); i++ {
		w.view.PrefetchRecords(g.Links(level, through[i]))
		meet(g.Links(level, through[i]))
	}

	chosen := w.chooseAnew(w.spaceOf(slot), slot, reached, g.Anchors(slot), g.MaxLinks(level))
	g.SetLinks(level, slot, fillUp(links, chosen, g.MaxLinks(level)))
}

// A slotSet is a small hash set, which holds fewer slots than it has cells.
type slotSet []uint32

func (s slotSet) reset(first uint32) {
	clear(s)
	s.add(first)
}

// add reports whether the slot is new.
func (s slotSet) add(slot uint32) bool {
	for place := uint32(store.Mix(uint64(slot))); ; place++ {
		switch cell := &s[place&uint32(len(s)-1)]; *cell {
		case slot + 1:
			return false
		case 0:
			*cell = slot + 1
			return true
		}
	}
}
