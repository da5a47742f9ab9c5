package graphindex

import (
	"annpar/core/engine"
	"annpar/core/graphindex/build"
	"annpar/core/quant"
)

// A bulk add sorts its rows by locality and links them into a copy of the graph, which it publishes at the end.
// To repay that copy, it has at least so many rows, and an engine.BulkDivisor-th of the slots.
const minBulkRows = 512

// Insert links some pending rows.
func (g *Index) Insert(t *engine.Txn, rows engine.Pending) error {
	if rows.Count() >= max(minBulkRows, rows.Start/engine.BulkDivisor) {
		return g.insertInBulk(t, rows)
	}
	return g.insertInPlace(t, rows)
}

// insertInPlace links the rows into the graph that searches are walking, in small batches.
func (g *Index) insertInPlace(t *engine.Txn, rows engine.Pending) error {
	mayRefit := !t.Upkeep.LastWasSmall && rows.End*t.Base.Width() <= quickRefitValues
	if err := g.encode(t, rows.Start, rows.End, mayRefit); err != nil {
		return err
	}
	builder := g.builder(t)
	for start := rows.Start; start < rows.End; start += build.SmallBatch {
		end := min(start+build.SmallBatch, rows.End)
		if err := insertSmallBatch(t, builder, start, end); err != nil {
			return err
		}
	}
	return nil
}

// insertSmallBatch moves the pending rows in some slots to free ones, if there are any, and links them.
func insertSmallBatch(t *engine.Txn, builder *build.Builder, start, end int) error {
	b := t.Base
	batch, err := t.BeginSmallBatch(start, end)
	if err != nil {
		return err
	}
	count := len(batch.IDs)
	t.Budget.Advance(end - start - count) // the builder counts the others
	if count == 0 {
		return nil
	}
	oldest := t.Host.OldestRead()
	slots := make([]uint32, count)
	b.TakeSlots(slots, t.Reusable(), t.OldestForReuse())
	engine.Unforked(func() { // a child could save a free slot that is half written
		for i, slot := range slots {
			b.Copy(slot, &b.Vectors, batch.Pending[i])
			for _, codes := range b.AllCodes() {
				copy(codes.Row(slot), codes.Row(batch.Pending[i]))
			}
		}
	})
	if err := builder.LinkOut(slots, batch.Replaced); err != nil {
		return err
	}
	// This takes two versions. In the first, walks may pass through the new nodes, so that links to
	// them can replace others. In the second, when they can be found, they become visible.
	visible := b.Version + 2
	return t.InPlace(func() error {
		t.AdmitSmallBatch(slots, batch.IDs, visible, oldest)
		t.Publish()
		for _, old := range batch.Replaced {
			b.Retire(old, visible)
		}
		b.Live += count
		return builder.LinkIn(slots)
	})
}

// insertInBulk links the rows into a copy of the graph, as one version.
func (g *Index) insertInBulk(t *engine.Txn, rows engine.Pending) error {
	if err := t.BeginBulk(rows); err != nil {
		return err
	}
	if t.Base.IsWasteful(rows.Count()) {
		return g.compactWith(t, rows.End)
	}
	if err := g.Graph.Detach(); err != nil {
		return err
	}
	return g.linkPending(t, rows.End)
}

// linkPending links the slots from the base's Count to end into a graph that no search has, and publishes it.
func (g *Index) linkPending(t *engine.Txn, end int) error {
	start := t.Base.Count
	if err := t.Base.SortByLocality(start, end, t.Budget); err != nil {
		return err
	}
	if end > 0 {
		if err := g.encodeAndLink(t, start, end); err != nil {
			return err
		}
	}
	if err := t.AdmitBulk(end, t.NextVersion()); err != nil {
		return err
	}
	t.Publish()
	return nil
}

func (g *Index) encodeAndLink(t *engine.Txn, start, end int) error {
	b := t.Base
	if err := g.encode(t, start, end, true); err != nil {
		return err
	}
	// An index that keeps only a sketch builds on codes of bytes, which it drops afterwards.
	if g.coding.isSketch() && b.Element.Size() > 1 && start < end {
		defer b.Codes.Drop(quant.Bytes)
		if err := b.Codes.Refit(&b.Store, end, t.Budget); err != nil {
			return err
		}
	}
	return g.builder(t).LinkAll(end)
}
