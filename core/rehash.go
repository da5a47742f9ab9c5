package core

const (
	// The ids of a larger index move to a new table in slices of so many slots, before the old one is full.
	idSlice = 8192
	// The table then has room for this fraction of the slots, besides the rows of a small write.
	idRoomDivisor = 1024
)

func (s *state) leastIDRoom() int { return s.Count/idRoomDivisor + 2*mostSmallRows }

func (w *writer) rehashIsDue() bool {
	isNearlyFull := w.Count > 4*idSlice && w.IDs.Room() < w.leastIDRoom()
	return w.index.lastWasSmall && (isNearlyFull || w.index.nextIDs.HasBegun())
}

func (w *writer) rehash() error {
	isDone, err := w.index.nextIDs.Advance(&w.Store, w.sliceLimit()*idSlice, 2*w.leastIDRoom())
	if isDone {
		w.publish()
	}
	return err
}
