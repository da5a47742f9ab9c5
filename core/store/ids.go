package store

import (
	"math"
	"math/bits"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
)

// idsPerPrefetch is how many ids have their cache misses overlapped.
const idsPerPrefetch = 64

// A Record has a slot's id, and the versions that added and removed its vector. A reader may
// touch a slot's id and vector only once it knows that the slot is not being reused.
type Record struct {
	ID             int64
	Added, Removed uint64
}

// Never is the Removed of a slot that is in use.
const Never = math.MaxUint64

// VisibleAt reports whether a reader of the given version sees the slot.
// A reused slot gets its Added first, so Removed is read first.
func (r *Record) VisibleAt(version uint64) bool {
	return version < atomic.LoadUint64(&r.Removed) && atomic.LoadUint64(&r.Added) <= version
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
	leastCells := count*7/4 + 1
	err := t.Cells.Grow(1 << bits.Len(uint(leastCells))) // A power of two lets a place wrap around by a mask.
	return t, err
}

// Room is how many more ids the table takes before it is two thirds full, where look-ups grow slow.
func (t *IDTable) Room() int { return len(t.Cells.Items)*2/3 - t.used }

// Mix scrambles the bits of x (the SplitMix64 finaliser).
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// home is the place where the look-up of an id starts.
func (t *IDTable) home(id int64) uint32 {
	return uint32(Mix(uint64(id))) & uint32(len(t.Cells.Items)-1)
}

// cell is the one at a place, which wraps around at the end of the table.
func (t *IDTable) cell(place uint32) *uint32 {
	return &t.Cells.Items[place&uint32(len(t.Cells.Items)-1)]
}

// Find returns the slot among records that has the id at a version.
func (t *IDTable) Find(id int64, records []Record, version uint64) (slot uint32, found bool) {
	if len(records) == 0 {
		return 0, false
	}
	for place := t.home(id); ; place++ {
		content := atomic.LoadUint32(t.cell(place))
		if content == 0 {
			return 0, false
		}
		slot = content - 1
		// A writer may have entered a slot that lies past this reader's records.
		isVisible := int(slot) < len(records) && records[slot].VisibleAt(version)
		if isVisible && records[slot].ID == id {
			return slot, true
		}
	}
}

// Insert enters a slot under its record's id. It may take over the cell of a
// slot that is gone even in the oldest version that a reader still has.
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

// Fill enters the live slots in a table that no reader has yet. If two have
// the same id, it stops and returns them.
func (t *IDTable) Fill(records []Record, progress *parallel.Progress) (duplicates []uint32, err error) {
	return t.fillFrom(0, records, progress)
}

// fillFrom is Fill for the slots from first on.
func (t *IDTable) fillFrom(first int, records []Record, progress *parallel.Progress) (duplicates []uint32, err error) {
	var homes [idsPerPrefetch]uint32
	for start := first; start < len(records); start += len(homes) {
		group := records[start:min(start+len(homes), len(records))]
		for i := range group {
			homes[i] = t.home(group[i].ID)
		}
		simd.Prefetch(t.Cells.Items, 1, homes[:len(group)])
		for i := range group {
			if group[i].Removed != Never {
				continue
			}
			slot := uint32(start + i)
			place := homes[i]
			for ; *t.cell(place) != 0; place++ {
				other := *t.cell(place) - 1
				if records[other].ID == group[i].ID && records[other].Removed == Never {
					return []uint32{other, slot}, nil
				}
			}
			*t.cell(place) = slot + 1
			t.used++
		}
		if err := progress.Err(); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// prefetchIDs starts loading what Find will read for up to idsPerPrefetch ids.
func (s *Store) prefetchIDs(ids []int64) {
	if s.Count == 0 {
		return
	}
	var buffer [idsPerPrefetch]uint32
	places := buffer[:len(ids)]
	for i, id := range ids {
		places[i] = s.IDs.home(id)
	}
	simd.Prefetch(s.IDs.Cells.Items, 1, places)
	slots := places // Each slot overwrites the place that it was found at.
	for i, place := range places {
		content := atomic.LoadUint32(s.IDs.cell(place))
		slots[i] = max(content, 1) - 1 // An empty cell gives slot 0, which spares a branch.
	}
	s.PrefetchRecords(slots)
}
