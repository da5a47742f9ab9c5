package store

import (
	"math"
	"math/bits"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
)

// A Record says whose a slot is, and for which writes it exists. A reader may
// touch a slot's id and vector only once it knows that the slot is not being reused.
type Record struct {
	ID             int64
	Added, Removed uint64
}

// Never is the Removed of a slot that is in use.
const Never = math.MaxUint64

// VisibleAt reports whether a reader that pinned the given write sees the slot.
// A reused slot gets its Added first, so Removed is read first.
func (r *Record) VisibleAt(write uint64) bool {
	return write < atomic.LoadUint64(&r.Removed) && atomic.LoadUint64(&r.Added) <= write
}

// An IDTable finds the slot of an id. It is a linear-probing hash table of slots
// alone, with the ids left in the records. One writer may insert beside readers.
// An id that was replaced has two cells, and each reader finds the one it can see.
type IDTable struct {
	Cells arena.Array[uint32] // slot + 1, or 0 for empty
	used  int
}

// NewIDTable makes an empty table with room for count ids, and some to spare.
func NewIDTable(count int) (IDTable, error) {
	var t IDTable
	err := t.Cells.Grow(1 << bits.Len(uint(count*7/4+1)))
	return t, err
}

// Room is how many more ids the table takes before probes grow long.
func (t *IDTable) Room() int { return len(t.Cells.Items)*2/3 - t.used }

// Mix scrambles the bits of x (the SplitMix64 finaliser).
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// home is the place where the probe for an id starts.
func (t *IDTable) home(id int64) uint32 {
	return uint32(Mix(uint64(id))) & uint32(len(t.Cells.Items)-1)
}

func (t *IDTable) cell(place uint32) *uint32 {
	return &t.Cells.Items[place&uint32(len(t.Cells.Items)-1)]
}

// Find returns the slot among records that has the id as of a write.
func (t *IDTable) Find(id int64, records []Record, write uint64) (slot uint32, found bool) {
	for place := t.home(id); len(records) > 0; place++ {
		content := atomic.LoadUint32(t.cell(place))
		if content == 0 {
			break
		}
		if slot = content - 1; int(slot) < len(records) && records[slot].VisibleAt(write) && records[slot].ID == id {
			return slot, true
		}
	}
	return 0, false
}

// Insert enters a slot under its record's id. It may take over the cell of a
// slot that was removed by the oldest write that a reader still has.
func (t *IDTable) Insert(slot uint32, records []Record, oldest uint64) {
	for place := t.home(records[slot].ID); ; place++ {
		cell := t.cell(place)
		if *cell == 0 {
			t.used++
		} else if records[*cell-1].Removed > oldest {
			continue
		}
		atomic.StoreUint32(cell, slot+1)
		return
	}
}

// Fill enters the slots in use in a table that no reader has yet. If two have
// the same id, it stops and returns them.
func (t *IDTable) Fill(records []Record, progress *parallel.Progress) (twins []uint32, err error) {
	return t.fillFrom(0, records, progress)
}

func (t *IDTable) fillFrom(first int, records []Record, progress *parallel.Progress) (twins []uint32, err error) {
	var places [64]uint32
	for start := first; start < len(records) && err == nil; start += len(places) {
		group := records[start:min(start+len(places), len(records))]
		for i := range group {
			places[i] = t.home(group[i].ID)
		}
		simd.Prefetch(t.Cells.Items, 1, places[:len(group)])
		for i := range group {
			if group[i].Removed != Never {
				continue
			}
			place := places[i]
			for ; *t.cell(place) != 0; place++ {
				if other := *t.cell(place) - 1; records[other].ID == group[i].ID && records[other].Removed == Never {
					return []uint32{other, uint32(start + i)}, nil
				}
			}
			*t.cell(place) = uint32(start+i) + 1
			t.used++
		}
		err = progress.Err()
	}
	return nil, err
}

// prefetchIDs starts loading what Find will read for up to 64 ids.
func (s *Store) prefetchIDs(ids []int64) {
	if s.Count == 0 {
		return
	}
	var buffer [64]uint32
	places := buffer[:len(ids)]
	for i, id := range ids {
		places[i] = s.IDs.home(id)
	}
	simd.Prefetch(s.IDs.Cells.Items, 1, places)
	for i, place := range places {
		places[i] = max(atomic.LoadUint32(s.IDs.cell(place)), 1) - 1
	}
	s.PrefetchRecords(places)
}
