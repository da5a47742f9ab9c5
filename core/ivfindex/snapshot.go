package ivfindex

import "annpar/core/engine"

// Freeze keeps the centroids and each slot's list, and lets go of the device. A removed slot is vacant at once.
func (x *Index) Freeze(b *engine.Base) (vacantBy uint64) {
	frozen := x.Lists.Snapshot(b.Count)
	x.Lists.Release()
	x.Lists = frozen
	return b.Version
}

// Isolate has nothing to copy, since a snapshot does not read the lists' entries.
func (*Index) Isolate(*engine.Base, engine.Workspace) (engine.LazyCopy, error) { return nil, nil }

// CatchUp has nothing to repeat: a job that changes the lists replaces the index.
func (*Index) CatchUp(*engine.Txn, engine.Workspace, int) (isDone bool) { return true }

// TakeFindings has none beyond those of the base.
func (*Index) TakeFindings(_ *engine.Base, _, _ engine.Kind) {}
