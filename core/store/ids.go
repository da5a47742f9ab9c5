package store

import (
	"math"
	"math/bits"
	"sync/atomic"

	"annpar/core/arena"
)

// A Record says whose a slot is, and for which writes it exists.
type Record struct {
	ID             int64
	Added, Removed uint64
}

// Never is the Removed of a slot that is in use.
const Never = math.MaxUint64

// VisibleAt reports whether a reader that pinned the given write sees the slot.
func (r *Record) VisibleAt(write uint64) bool { return r.Added <= write && write < r.Removed }

// An IDTable finds the slot of an id. It is a linear-probing hash table of slots
// alone, with the ids left in the records. One writer may insert beside readers.
type IDTable struct {
	Cells arena.Array[uint32] // slot + 1, or 0 for empty
}

// NewIDTable makes an empty table with room for count ids.
func NewIDTable(count int) (IDTable, error) {
	var t IDTable
	err := t.Cells.Grow(1 << bits.Len(uint(count+count/2+1)))
	return t, err
}

// Room is how many ids the table takes before probes grow long.
func (t *IDTable) Room() int { return len(t.Cells.Items) * 2 / 3 }

// Mix scrambles the bits of x (the SplitMix64 finaliser).
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// probe returns the cell that holds id, or else the empty one where it belongs,
// and the cell's content. Slots past the end of records are passed over.
func (t *IDTable) probe(id int64, records []Record) (*uint32, uint32) {
	cells := t.Cells.Items
	for place := Mix(uint64(id)); ; place++ {
		cell := &cells[place&uint64(len(cells)-1)]
		content := atomic.LoadUint32(cell)
		if content == 0 || int(content) <= len(records) && records[content-1].ID == id {
			return cell, content
		}
	}
}

// Find returns the slot among records that has the id.
func (t *IDTable) Find(id int64, records []Record) (slot uint32, found bool) {
	if len(records) == 0 {
		return 0, false
	}
	_, content := t.probe(id, records)
	return content - 1, content != 0
}

// Insert enters a slot under its record's id, unless another slot has that id.
func (t *IDTable) Insert(slot uint32, records []Record) (other uint32, taken bool) {
	cell, content := t.probe(records[slot].ID, records)
	if content == 0 {
		atomic.StoreUint32(cell, slot+1)
	}
	return content - 1, content != 0
}
