package build

import "slices"

// A removed node stays in the graph until the store condemns it. A sweep then goes over all slots, and gives each
// node that links to a condemned one other links instead. The store's Cursor is the slot that the sweep has reached.

// A thread repairs so many nodes at a time.
const repairGrain = 128

// Sweep unlinks condemned nodes from the next slots, up to n, and reports whether
// it has reached the last. It cannot be cancelled. Some node must not be condemned.
func (b *Builder) Sweep(n int) (done bool, err error) {
	view := b.view
	start := view.Cursor
	end := min(start+n, view.Count)

	// One thread alone may change the tree of anchors.
	first := b.worker(0)
	if start == 0 {
		first.replaceRoot()
		first.replaceEntry()
		first.replaceSeeds()
	}
	for slot := uint32(start); slot < uint32(end); slot++ {
		if !view.IsCondemned(slot) {
			first.replaceAnchors(slot)
		}
	}

	err = b.budget.Uncancellable().For(end-start, repairGrain, func(worker, from, to int) error {
		for slot := uint32(start + from); slot < uint32(start+to); slot++ {
			if view.IsCondemned(slot) {
				continue
			}
			for level := range int(view.Graph.Nodes.Items[slot].Level) + 1 {
				b.worker(worker).repair(level, slot)
			}
		}
		return nil
	})
	view.Cursor = end
	return end == view.Count, err
}

// replaceRoot hands the place of a condemned root to a survivor, and anchors the other survivors under that.
func (w *worker) replaceRoot() {
	g := w.view.Graph
	if !w.view.IsCondemned(g.Root) {
		return
	}
	orphans := w.survivorsUnder(g.Root, g.Root, nil)
	g.Root = orphans[0].slot
	for i := range orphans {
		orphans[i].under = g.Root
	}
	w.adopt(orphans[1:]...)
}

// replaceEntry moves a condemned entry point to the highest survivor.
func (w *worker) replaceEntry() {
	g := w.view.Graph
	if !w.view.IsCondemned(g.Entry) {
		return
	}
	g.Levels = 0
	for slot := range uint32(w.view.Count) {
		if !w.view.IsCondemned(slot) {
			offerEntry(g, slot)
		}
	}
}

// replaceSeeds drops the condemned seeds, and offers their places to their neighbours.
func (w *worker) replaceSeeds() {
	g := w.view.Graph
	before := slices.Clone(g.Seeds())
	survivors := slices.DeleteFunc(g.Seeds(), w.view.IsCondemned)
	g.SeedCount = len(survivors)
	for _, seed := range before {
		if !w.view.IsCondemned(seed) {
			continue
		}
		for _, link := range g.Links(0, seed) {
			if !w.view.IsCondemned(link) {
				w.offerSeed(link)
			}
		}
	}
}

// replaceAnchors finds new parents for what hangs from a node through condemned ones.
func (w *worker) replaceAnchors(slot uint32) {
	orphans := w.disown(slot, nil)
	left := orphans[:0]
	for _, o := range orphans {
		anchored := w.anchorNearby(o.slot)
		if !anchored {
			left = append(left, o)
		}
	}
	w.adopt(left...)
}

// repair replaces a node's links to condemned nodes with diverse ones from among
// what those lead to. Its other links stay: pruning again would thin the graph with every sweep.
func (w *worker) repair(level int, slot uint32) {
	g := w.view.Graph
	old := g.Links(level, slot)
	w.view.PrefetchRecords(old)
	if !slices.ContainsFunc(old, w.view.IsCondemned) {
		return
	}

	// This is a breadth-first search that goes through condemned nodes alone.
	w.met.reset(slot)
	survivors := w.slots[:0]
	condemned := w.links[:0]
	meet := func(links []uint32) {
		for _, link := range links {
			if len(survivors) == cap(survivors) || len(condemned) == cap(condemned) {
				return
			}
			isNew := w.met.add(link)
			if !isNew {
				continue
			}
			if w.view.IsCondemned(link) {
				condemned = append(condemned, link)
			} else {
				survivors = append(survivors, link)
			}
		}
	}
	meet(old)
	kept := append(w.kept[:0], survivors...)
	lost := len(condemned)
	limit := g.MaxLinks(level)
	// It goes through every lost link, and further only while it has too few to choose from.
	for i := 0; i < len(condemned) && (i < lost || len(survivors) < limit); i++ {
		links := g.Links(level, condemned[i])
		w.view.PrefetchRecords(links)
		meet(links)
	}

	chosen := w.chooseAnew(w.spaceOf(slot), slot, survivors, g.Anchors(slot), limit)
	g.SetLinks(level, slot, fillUp(kept, chosen, limit))
}
