package graphindex

import (
	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/graphindex/graph"
)

// Once this fraction of the nodes is removed, a new graph is better than a repaired one.
const rebuildDivisor = 3

// Compact moves the vectors to new memory, which has no holes and is in order of locality.
func (g *Index) Compact(t *engine.Txn) error { return g.compactWith(t, t.Base.Count) }

// compactWith also takes in the pending rows in the slots up to end.
func (g *Index) compactWith(t *engine.Txn, end int) error {
	b := t.Base
	removed := b.Linked() - b.Live
	keepsLinks := removed < b.Linked()/rebuildDivisor
	if keepsLinks && removed > 0 {
		if err := g.unlinkAllRemoved(t); err != nil {
			return err
		}
	}
	var memory arena.Array[uint32]
	defer memory.Release()
	if err := memory.Reserve(end); err != nil {
		return err
	}
	order := b.SlotsInUse(end, memory.Items)

	oldGraph := g.Graph
	defer oldGraph.Release()
	g.Graph = graph.Graph{Shape: graph.Shape{Degree: oldGraph.Degree, NSG: oldGraph.NSG}}
	old, err := t.BeginCompaction(len(order)) // the likeliest to fail, so before the slow steps
	defer arena.ReleaseAll(old.Arrays())
	if err != nil {
		return err
	}
	if keepsLinks {
		linked := order[:old.Live]
		b.Count = len(linked)
		b.Live = len(linked)
		if err := old.OrderByLocality(linked, t.Budget); err != nil {
			return err
		}
		if err := g.Graph.Gather(&oldGraph, old.Count, linked, t.Budget); err != nil {
			return err
		}
	}
	if err := b.Store.Gather(&old.Store, order, t.Budget); err != nil {
		return err
	}
	return g.linkPending(t, len(order))
}

// unlinkAllRemoved sweeps a copy of the graph, so that no search has to be waited for.
func (g *Index) unlinkAllRemoved(t *engine.Txn) error {
	if err := g.Graph.Detach(); err != nil {
		return err
	}
	t.Base.Condemned = t.NextVersion()
	t.Base.Cursor = 0
	builder := g.builder(t)
	for {
		isDone, err := builder.Sweep(sweepPiece)
		if err != nil {
			return err
		}
		if err := t.Budget.Err(); err != nil || isDone {
			return err
		}
	}
}
