package engine

import (
	"math"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// A removed vector keeps its slot for a while, and a file has a row for each slot. So a save
// first scrubs: it overwrites each such row with a copy of a live vector, its stand-in. That is
// done in memory, so that the index and its file go on giving the same results.

const (
	// NoStandIn is the stand-in of a removed slot that has none yet. That of a live slot is the slot itself.
	NoStandIn = math.MaxUint32
	// scrubPiece slots are scrubbed between two chances to cancel or fork.
	scrubPiece = 4096
)

// Scrub leaves nothing of a removed vector in the rows and the codes. No search may still be able to return one.
func (b *Base) Scrub(kind Kind, budget parallel.Budget) error {
	var standIns arena.Array[uint32]
	defer standIns.Release()
	if err := standIns.Reserve(b.Count); err != nil {
		return err
	}
	b.chooseStandIns(kind, standIns.Items)
	return budget.For(b.Count, scrubPiece, func(_, start, end int) error {
		Unforked(func() {
			for slot := uint32(start); slot < uint32(end); slot++ {
				b.overwrite(slot, standIns.Items[slot])
			}
		})
		return nil
	})
}

// chooseStandIns gives each slot the live slot whose vector it is to hold, or NoStandIn if none is live.
func (b *Base) chooseStandIns(kind Kind, standIns []uint32) {
	lastLive := uint32(NoStandIn)
	for slot := range uint32(b.Count) {
		standIns[slot] = NoStandIn
		if b.Visible(slot) {
			standIns[slot] = slot
			lastLive = slot
		}
	}
	kind.ChooseStandIns(b, standIns)
	// Any vector will do for the rest. Taking the live slot before each spreads the copies over the data.
	for slot, standIn := range standIns {
		switch standIn {
		case uint32(slot):
			lastLive = standIn
		case NoStandIn:
			standIns[slot] = lastLive
		}
	}
}

// overwrite makes a slot hold the vector of its stand-in, and the codes too unless it is free.
func (b *Base) overwrite(slot, standIn uint32) {
	switch standIn {
	case slot:
		return
	case NoStandIn:
		b.OverwriteWithFiller(slot)
	default:
		b.Overwrite(slot, standIn)
	}
	for _, codes := range b.AllCodes() {
		switch {
		case b.IsFree(slot):
			store.OverwriteRow(codes.Row(slot), arena.AsBytes(simd.Zeros[:])[:codes.Width])
		case standIn == NoStandIn:
			codes.OverwriteFrom(&b.Vectors, slot)
		default:
			store.OverwriteRow(codes.Row(slot), codes.Row(standIn))
		}
	}
}

// RefitStaleCodes fits codes anew if their grid's origin may tell of a vector that is gone. All rows must hold live vectors.
func (b *Base) RefitStaleCodes(budget parallel.Budget) (refitted bool, err error) {
	for _, codes := range b.AllCodes() {
		if !codes.MayLeak(&b.Store) {
			continue
		}
		if err := codes.Refit(&b.Store, b.Count, budget); err != nil {
			return false, err
		}
		refitted = true
	}
	return refitted, nil
}
