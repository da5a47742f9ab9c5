package build

import (
	"math"
	"slices"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/store"
)

// Walks can lose an outlier once the graph has grown around it. Its anchor keeps it reachable, but no longer lies on
// the way. So a short walk searches for each node that few others link to. One of the nearest that it finds has to link to it.

const (
	// A node is searched for if no more than this fraction of the degree link to it.
	inboundDivisor = 4
	rescueBeam     = 16
	// One of so many nearest nodes has to link to it.
	rescueRank = 4
	// Rescues are reported for rescuePiece slots at a time, of which a thread takes rescueGrain at a time.
	rescuePiece, rescueGrain = 8192, 256
)

// A Rescue is a link that a node needs, since walks do not find it.
type Rescue struct{ From, To uint32 }

// FindRescues calls found with the rescues that the graph needs, some at a time. It changes no link itself.
func (b *Builder) FindRescues(found func([]Rescue)) error {
	view := b.view
	if view.Metric == store.InnerProduct { // no vector need be its own nearest
		return nil
	}
	var inbound arena.Array[uint8]
	defer inbound.Release()
	if err := inbound.Reserve(view.Count); err != nil {
		return err
	}
	b.countInbound(inbound.Items)

	rescuers := make([]uint32, rescuePiece)
	for first := 0; first < view.Count; first += rescuePiece {
		rescuers = rescuers[:min(rescuePiece, view.Count-first)]
		if err := b.findRescuers(first, inbound.Items, rescuers); err != nil {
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

// countInbound counts the links to each node on level 0, as far as a byte can. It stops early if it is cancelled.
func (b *Builder) countInbound(inbound []uint8) {
	view := b.view
	for slot := uint32(0); int(slot) < view.Count && b.budget.Err() == nil; slot++ {
		if view.IsFree(slot) {
			continue
		}
		for _, link := range view.Graph.Links(0, slot) {
			if inbound[link] < math.MaxUint8 {
				inbound[link]++
			}
		}
	}
}

// findRescuers fills in the rescuer of each slot from first on, or NoLink.
func (b *Builder) findRescuers(first int, inbound []uint8, rescuers []uint32) error {
	g := b.view.Graph
	return b.budget.For(len(rescuers), rescueGrain, func(worker, start, end int) error {
		for i := start; i < end; i++ {
			slot := uint32(first + i)
			rescuers[i] = graph.NoLink
			isWellLinked := int(inbound[slot]) > g.Degree/inboundDivisor
			if isWellLinked || !b.view.Visible(slot) || g.Nodes.Items[slot].Duplicate {
				continue
			}
			rescuer, err := b.worker(worker).rescuer(slot)
			if err != nil {
				return err
			}
			rescuers[i] = rescuer
		}
		return nil
	})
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
		near := candidate.Slot()
		if near != slot && w.view.Visible(near) && len(nearest) < rescueRank {
			nearest = append(nearest, near)
		}
	}
	linksToSlot := func(near uint32) bool { return slices.Contains(g.Links(0, near), slot) }
	if len(nearest) == 0 || slices.ContainsFunc(nearest, linksToSlot) {
		return graph.NoLink, nil
	}
	for _, near := range nearest {
		if len(g.Links(0, near)) < g.Degree {
			return near, nil
		}
	}
	return nearest[0], nil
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
