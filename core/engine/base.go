// Package engine is what all kinds of index have in common: the stored vectors (Base), a change to them (Txn),
// a search (Query), scans, and the sampling that calibration rests on. Kind is all that it knows of a graph or of lists.
package engine

import (
	"bytes"
	"math"

	"annpar/core/arena"
	"annpar/core/effort"
	"annpar/core/store"
	"annpar/core/vectors"
)

const (
	// MaxVectors is the most slots in an index, since a candidate has 31 bits for its slot.
	MaxVectors = math.MaxInt32
	// An index compacts itself when its holes are this fraction of its vectors.
	wasteDivisor = 5
)

// A Base is the part of an index that every kind has, as of one version. It is scalars and views of arenas, so a copy is cheap.
type Base struct {
	vectors.View
	Seed      uint64
	HasIDs    bool
	LargestID int64 // ever used

	Calibration effort.Calibration
	Profile     effort.Profile
	Tuning      arena.Array[float32] // the user's sample queries
	// CoarseCodes says that the codes cannot rank the neighbours of most queries, so that searches read the values.
	CoarseCodes bool
}

// Arrays lists the memory held.
func (b *Base) Arrays() []arena.Shared { return append(b.View.Arrays(), &b.Tuning) }

// FirstPrecision is the coarsest form of the vectors that a search should read.
func (b *Base) FirstPrecision() vectors.Precision {
	if b.CoarseCodes {
		return vectors.Values
	}
	return vectors.Sketch
}

// IsWasteful reports whether too many slots would be holes, even with some more rows.
func (b *Base) IsWasteful(incoming int) bool {
	return b.Count-b.Live > (b.Live+incoming)/wasteDivisor
}

// AreIdentical reports whether two slots hold the same vector, bit for bit.
func (b *Base) AreIdentical(slot, other uint32) bool {
	return bytes.Equal(b.Bytes(slot), b.Bytes(other))
}

// SlotsInUse lists, in memory, the slots below end that have not been removed.
func (b *Base) SlotsInUse(end int, memory []uint32) []uint32 {
	slots := memory[:0]
	for slot, record := range b.Records.Items[:end] {
		if record.Removed == store.Never {
			slots = append(slots, uint32(slot))
		}
	}
	return slots
}

// CountSlots is how many slots meet a condition.
func (b *Base) CountSlots(among func(slot uint32) bool) (count int) {
	for slot := range uint32(b.Count) {
		if among(slot) {
			count++
		}
	}
	return count
}

// TakeFindings takes over what a job has measured. The job began with the base before, and ended with after.
func (b *Base) TakeFindings(before, after *Base) {
	b.Profile = after.Profile
	b.CoarseCodes = after.CoarseCodes
	b.Calibration = after.Calibration.After(&before.Calibration, &b.Calibration)
}
