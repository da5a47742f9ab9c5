package core

import (
	"annpar/core/graphindex/build"
	"annpar/core/quant"
)

const (
	// A bulk add sorts its rows by locality and links them into a copy of the graph,
	// which it publishes at the end. It must be large enough to repay that copy.
	minBulkRows = 512
	bulkDivisor = 64
	// Up to this many stored values, a refit of the codes is too quick to put off.
	quickRefitValues = 1 << 22
)

func (w *writer) builder() *build.Builder {
	b := &w.index.builder
	b.Settings = build.Settings{Beam: max(w.efConstruction, w.Graph.Degree), Seed: w.seed}
	w.Graph.LazyCopies = w.lazyCopies()
	b.Bind(&w.View, w.budget)
	return b
}

func (proximityGraph) place(w *writer, start, end int, replace bool) error {
	if end-start >= max(minBulkRows, start/bulkDivisor) {
		return w.linkInBulk(start, end, replace)
	}
	return w.linkInOrder(start, end)
}

// linkInOrder links the rows that wait in slots start to end into the graph that
// searches are walking, in small batches, and moves them to free slots if there are any.
func (w *writer) linkInOrder(start, end int) error {
	mayRefit := !w.index.lastWasSmall && end*w.Width() <= quickRefitValues
	if err := w.extendCodes(start, end, mayRefit); err != nil {
		return err
	}
	for builder := w.builder(); start < end; start += build.SmallBatch {
		if err := w.linkBatch(builder, uint32(start), min(build.SmallBatch, end-start)); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) linkBatch(builder *build.Builder, first uint32, rows int) error {
	waiting, ids, replaced := w.changedRows(first, rows)
	w.budget.Advance(rows - len(waiting))
	if rows = len(waiting); rows == 0 {
		return nil
	}
	slots, oldest := make([]uint32, rows), w.oldest()
	w.TakeSlots(slots, w.reusable(), w.oldestForReuse())
	unforked(func() { // a child could save a free slot that is half written
		for i, slot := range slots {
			w.Copy(slot, &w.Vectors, waiting[i])
			copy(w.Codes.Row(slot), w.Codes.Row(waiting[i]))
			copy(w.Sketch.Row(slot), w.Sketch.Row(waiting[i]))
		}
	})
	if err := w.makeRoomForIDs(rows); err != nil {
		return err
	}
	if err := builder.LinkOut(slots, replaced); err != nil {
		return err
	}
	// Two writes: in the first, walks may pass through the new nodes, so that links to
	// them can replace others. In the second, when they can be found, they become visible.
	visible := w.Version + 2
	return w.inPlace(func() error {
		w.admit(slots, ids, visible, oldest)
		w.publish()
		for _, old := range replaced {
			w.Retire(old, visible)
		}
		w.Live += rows
		return builder.LinkIn(slots)
	})
}

// linkInBulk links the rows that wait in slots start to end into a copy of the graph, as one write.
func (w *writer) linkInBulk(start, end int, replace bool) error {
	if err := w.noteWaiting(start, end, replace); err != nil {
		return err
	}
	if w.wasteful(end - start) {
		return w.compact(end)
	}
	if err := w.Graph.Detach(); err != nil {
		return err
	}
	return w.linkWaiting(end)
}

// linkWaiting links the slots from Count to end into a detached graph, and publishes it.
func (w *writer) linkWaiting(end int) error {
	start := w.Count
	if err := w.SortByLocality(start, end, w.budget); err != nil {
		return err
	}
	if end > 0 {
		if err := w.encodeAndLink(start, end); err != nil {
			return err
		}
	}
	for slot := uint32(start); slot < uint32(end); slot++ {
		w.Admit(slot, w.Records.Items[slot].ID, w.Version+1)
	}
	w.Live += end - start
	if err := w.RebuildIDs(0, w.budget.Progress); err != nil {
		return err
	}
	w.publish()
	return nil
}

func (w *writer) encodeAndLink(start, end int) error {
	if err := w.extendCodes(start, end, true); err != nil {
		return err
	}
	if w.borrowsBytes() && start < end {
		defer w.Codes.Drop(quant.Bytes)
		if err := w.Codes.Refit(&w.Store, end, w.budget); err != nil {
			return err
		}
	}
	return w.builder().LinkAll(end)
}
