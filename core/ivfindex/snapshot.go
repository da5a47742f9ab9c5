package ivfindex

import "annpar/core/engine"

// BecomeSnapshot keeps the centroids and each slot's list, and lets go of the device. A removed slot is vacant at once.
func (x *Index) BecomeSnapshot(b *engine.Base) (vacantBy uint64) {
	frozen := x.Lists.Snapshot(b.Count)
	x.Lists.Release()
	x.Lists = frozen
	return b.Version
}
