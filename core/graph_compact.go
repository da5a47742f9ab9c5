package core

import (
	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/graphindex/walk"
)

// Once this fraction of the nodes is removed, a new graph is better than a repaired one.
const rebuildDivisor = 3

func (proximityGraph) compact(w *writer) error { return w.compact(w.Count) }

// compact moves the vectors to new memory, with the rows that wait in the slots from Count to end, and publishes that.
func (w *writer) compact(end int) error {
	rebuild := w.Linked()-w.Live >= w.Linked()/rebuildDivisor
	if !rebuild && w.Linked() > w.Live {
		if err := w.unlinkAllRemoved(); err != nil {
			return err
		}
	}
	var memory arena.Array[uint32]
	defer memory.Release()
	if err := memory.Reserve(end); err != nil {
		return err
	}
	order := w.slotsInUse(end, memory.Items)

	old := w.View
	defer func() {
		for _, array := range old.Arrays() {
			array.Release()
		}
	}()
	w.View = walk.View{Graph: graph.Graph{Shape: graph.Shape{Degree: old.Graph.Degree, NSG: old.Graph.NSG}}}
	w.Metric, w.Element, w.Dim, w.Version = old.Metric, old.Element, old.Dim, old.Version
	w.Sketch.Kind, w.Falloff = old.Sketch.Kind, old.Falloff
	w.NewLayout()
	w.calibration.Expire()
	if err := w.Store.Grow(len(order)); err != nil { // the likeliest to fail, so before the slow steps
		return err
	}
	if !rebuild {
		w.Count, w.Live = old.Live, old.Live
		if err := old.OrderByLocality(order[:old.Live], w.budget); err != nil {
			return err
		}
		if err := w.Graph.Gather(&old.Graph, old.Count, order[:old.Live], w.budget); err != nil {
			return err
		}
	}
	if err := w.Store.Gather(&old.Store, order, w.budget); err != nil {
		return err
	}
	return w.linkWaiting(len(order))
}

// unlinkAllRemoved sweeps a copy of the graph, which no reader has to be waited for.
func (w *writer) unlinkAllRemoved() error {
	err := w.Graph.Detach()
	w.Condemned, w.Cursor = w.Version+1, 0
	for builder, done := w.builder(), false; !done && err == nil; {
		if done, err = builder.Sweep(sweepPiece); err == nil {
			err = w.budget.Err()
		}
	}
	return err
}
