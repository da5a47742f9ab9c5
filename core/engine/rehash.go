package engine

const (
	// The ids of a large index move to a new table in slices of so many slots, before the old one is full.
	idSlice = 8192
	// The table then has room for this fraction of the slots, besides the rows of a small write.
	idRoomDivisor = 1024
)

// Rehash is the task that spares a small write the making of a whole new table of ids.
var Rehash = Task{IsDue: rehashIsDue, Do: rehash}

// LeastIDRoom is the room in the table of ids below which a rehash begins.
func (b *Base) LeastIDRoom() int { return b.Count/idRoomDivisor + 2*MostSmallRows }

func rehashIsDue(t *Txn) bool {
	b := t.Base
	isNearlyFull := b.Count > 4*idSlice && b.IDs.Room() < b.LeastIDRoom()
	return t.Upkeep.LastWasSmall && (isNearlyFull || t.Upkeep.NextIDs.HasBegun())
}

func rehash(t *Txn) error {
	slots := t.Upkeep.SliceLimit() * idSlice
	isDone, err := t.Upkeep.NextIDs.Advance(&t.Base.Store, slots, 2*t.Base.LeastIDRoom())
	if isDone {
		t.Publish()
	}
	return err
}
