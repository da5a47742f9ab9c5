package build

import (
	"math"
	"slices"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/store"
)

const (
	rescueBeam  = 16
	rescueRank  = 4
	rescuePiece = 8192
)

// A Rescue is a link that a node needs, since walks do not find it.
type Rescue struct{ From, To uint32 }

// FindRescues searches for each node that few others link to. If none of the nearest that a short walk
// finds links to it, one has to. Outliers need this once the graph has grown around
// them: their anchors keep them reachable, but no longer lie on the way.
// It calls found with some at a time.
func (b *Builder) FindRescues(found func([]Rescue)) error {
	view, g := b.view, b.view.Graph
	if view.Metric == store.InnerProduct { // no vector need be its own nearest
		return nil
	}
	var inbound arena.Array[uint8]
	defer inbound.Release()
	if err := inbound.Reserve(view.Count); err != nil {
		return err
	}
	for slot := uint32(0); int(slot) < view.Count && b.budget.Err() == nil; slot++ {
		for _, link := range g.Links(0, slot) {
			if !view.IsFree(slot) && inbound.Items[link] < math.MaxUint8 {
				inbound.Items[link]++
			}
		}
	}
	rescuers := make([]uint32, rescuePiece)
	for first := 0; first < view.Count; first += rescuePiece {
		rescuers = rescuers[:min(rescuePiece, view.Count-first)]
		err := b.budget.For(len(rescuers), 256, func(worker, start, end int) (err error) {
			for i := start; i < end && err == nil; i++ {
				slot := uint32(first + i)
				if rescuers[i] = graph.NoLink; int(inbound.Items[slot]) <= g.Degree/4 && view.Visible(slot) && !g.Nodes.Items[slot].Copy {
					rescuers[i], err = b.worker(worker).rescuer(slot)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
		var rescues []Rescue
		for i, rescuer := range rescuers {
			if rescuer != graph.NoLink {
				rescues = append(rescues, Rescue{From: rescuer, To: uint32(first + i)})
			}
		}
		found(rescues)
	}
	return nil
}

// LinkRescued makes those of some links that later writes have not made needless.
func (b *Builder) LinkRescued(rescues []Rescue) {
	for _, r := range rescues {
		isLinked := slices.Contains(b.view.Graph.Links(0, r.From), r.To)
		if !isLinked && b.view.Visible(r.From) && b.view.Visible(r.To) {
			b.worker(0).linkAfterAnchors(r.From, r.To)
		}
	}
}

// rescuer is the node that should link to a slot, or NoLink if none needs to.
func (w *worker) rescuer(slot uint32) (uint32, error) {
	g := w.view.Graph
	if err := w.walker.Start(g, w.view.Count, w.spaceOf(slot).from(slot), rescueBeam); err != nil {
		return 0, err
	}
	w.walker.Descend()
	w.walker.Explore(0, rescueBeam)
	nearest := w.slots[:0]
	for _, candidate := range w.walker.Candidates() {
		if near := candidate.Slot(); near != slot && w.view.Visible(near) && len(nearest) < rescueRank {
			nearest = append(nearest, near)
		}
	}
	if len(nearest) == 0 || slices.ContainsFunc(nearest, func(near uint32) bool { return slices.Contains(g.Links(0, near), slot) }) {
		return graph.NoLink, nil
	}
	hasRoom := func(near uint32) bool { return len(g.Links(0, near)) < g.Degree }
	return nearest[max(slices.IndexFunc(nearest, hasRoom), 0)], nil
}
