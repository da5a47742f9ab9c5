package graphindex

import (
	"annpar/core/engine"
	"annpar/core/graphindex/build"
)

// A removed vector stays in the graph as a tombstone, which walks pass through. When there are enough of
// those, they are condemned, and a sweep over all slots then takes away the links to them, bit by bit.

const (
	// sweepPiece slots are swept between two chances to cancel or fork.
	sweepPiece = 2048
	// A brief call sweeps up to this many.
	briefSweep = 2 * sweepPiece
	// A small write sweeps at most so many for each of its rows.
	sweepSlice = 512
)

func (*Index) sweepIsDue(t *engine.Txn) bool { return t.Base.SweepIsDue() || t.Base.Sweeping() }

// sweep goes over as many slots as the removals have paid for.
func (g *Index) sweep(t *engine.Txn) error {
	b := t.Base
	if b.SweepIsDue() {
		b.Condemn()
		t.Publish()
	}
	// A search that can still see a condemned vector must still be able to reach it.
	if !b.Sweeping() || b.Live == 0 || t.Host.OldestRead() < b.Condemned {
		return nil
	}
	left := min(b.Owed, t.Upkeep.SliceLimit()*sweepSlice)
	if left > briefSweep && t.Budget.Postpones() {
		return nil
	}
	builder := g.builder(t)
	for b.Sweeping() && left > 0 {
		if err := t.Budget.Err(); err != nil {
			return err
		}
		slots := min(left, sweepPiece)
		if err := t.InPlace(func() error { return sweepSlots(b, builder, slots) }); err != nil {
			return err
		}
		left -= slots
	}
	return nil
}

func sweepSlots(b *engine.Base, builder *build.Builder, slots int) error {
	b.Owed -= slots
	isDone, err := builder.Sweep(slots)
	if isDone && err == nil {
		b.EndSweep()
		b.Calibration.NextCheck = 0 // walks have lost the nodes that they passed through
	}
	return err
}
