package core

import (
	"annpar/core/arena"
	"annpar/core/graph"
	"annpar/core/search"
	"annpar/core/store"
)

const (
	// An index compacts itself when its holes are this fraction of its vectors. Sweeps alone leave fewer.
	wasteDivisor = 5
	// Once this fraction of the nodes is removed, a new graph is better than a repaired one.
	rebuildDivisor = 3
)

// Compact gives back the space of removed vectors, and lays the rest out by locality.
func (ix *Index) Compact(options WriteOptions) error {
	return ix.write(options, func(w *writer) error {
		if w.Count == 0 {
			return nil
		}
		return w.compact(w.Count)
	})
}

func (w *writer) wasteful(incoming int) bool { return w.Count-w.Live > (w.Live+incoming)/wasteDivisor }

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
	if err := memory.Scratch(end); err != nil {
		return err
	}
	order := memory.Items[:0]
	for slot, record := range w.Records.Items[:end] {
		if record.Removed == store.Never {
			order = append(order, uint32(slot))
		}
	}

	old := w.View
	defer func() {
		for _, array := range old.Arrays() {
			array.Release()
		}
	}()
	w.View = search.View{Graph: graph.Graph{Shape: graph.Shape{Degree: old.Graph.Degree}}}
	w.Metric, w.Dim, w.Write = old.Metric, old.Dim, old.Write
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
	w.Condemned, w.Cursor = w.Write+1, 0
	for builder, done := w.builder(), false; !done && err == nil; {
		if done, err = builder.Sweep(sweepPiece); err == nil {
			err = w.budget.Err()
		}
	}
	return err
}
