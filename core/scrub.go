package core

import (
	"slices"
	"time"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/simd"
	"annpar/core/store"
)

// A removed vector keeps its slot for a while, and a file has a row for each slot. So a save
// first scrubs: it overwrites each such row with a copy of a live vector, its stand-in. That is
// done in memory, so that the index and its file go on giving the same results.

const (
	// scrubPiece slots are scrubbed between two chances to cancel or fork.
	scrubPiece = 4096
	noStandIn  = graph.NoLink
)

// scrub leaves nothing of a removed vector in the rows and the codes. It changes the size of no section.
func (s *saver) scrub() error {
	if s.Live < s.Count {
		if err := s.overwriteRemoved(); err != nil {
			return err
		}
	}
	return s.refitStaleGrids()
}

func (s *saver) overwriteRemoved() error {
	if err := s.awaitReadersOfRemoved(); err != nil {
		return err
	}
	var standIns arena.Array[uint32]
	defer standIns.Release()
	if err := standIns.Reserve(s.Count); err != nil {
		return err
	}
	s.chooseStandIns(standIns.Items)
	return s.budget.For(s.Count, scrubPiece, func(_, start, end int) error {
		unforked(func() {
			for slot := uint32(start); slot < uint32(end); slot++ {
				s.overwrite(slot, standIns.Items[slot])
			}
		})
		return nil
	})
}

// awaitReadersOfRemoved waits for the searches that began before the last removal, since they may still return its vector, and for earlier snapshots.
func (s *saver) awaitReadersOfRemoved() error {
	var lastRemoval uint64
	for _, record := range s.Records.Items[:s.Count] {
		if record.Removed != store.Never {
			lastRemoval = max(lastRemoval, record.Removed)
		}
	}
	seesRemoved := func(g *generation) bool { return g.pins.Load() > 0 && g.Version < lastRemoval }
	goesOn := func(r *reading) bool { return !hasEnded(r.ended) }
	for slices.ContainsFunc(s.searches, seesRemoved) || slices.ContainsFunc(s.readings, goesOn) {
		if err := s.budget.Err(); err != nil {
			return err
		}
		time.Sleep(100 * time.Microsecond)
	}
	return nil
}

// chooseStandIns gives each slot the live slot whose vector it is to hold, or noStandIn if none is live.
func (s *saver) chooseStandIns(standIns []uint32) {
	lastLive := uint32(noStandIn)
	for slot := range uint32(s.Count) {
		standIns[slot] = noStandIn
		if s.Visible(slot) {
			standIns[slot] = slot
			lastLive = slot
		}
	}
	if !s.isIVF {
		s.chooseLinkedStandIns(standIns)
	}
	// Any vector will do for the rest. Taking the live slot before each spreads the copies over the data.
	for slot, standIn := range standIns {
		switch standIn {
		case uint32(slot):
			lastLive = standIn
		case noStandIn:
			standIns[slot] = lastLive
		}
	}
}

// overwrite makes a slot hold the vector of its stand-in, and the codes too unless it is free.
func (s *saver) overwrite(slot, standIn uint32) {
	switch standIn {
	case slot:
		return
	case noStandIn:
		s.OverwriteWithFiller(slot)
	default:
		s.Overwrite(slot, standIn)
	}
	for _, codes := range s.allCodes() {
		switch {
		case s.IsFree(slot):
			store.OverwriteRow(codes.Row(slot), arena.AsBytes(simd.Zeros[:])[:codes.Width])
		case standIn == noStandIn:
			codes.OverwriteFrom(&s.Vectors, slot)
		default:
			store.OverwriteRow(codes.Row(slot), codes.Row(standIn))
		}
	}
}
