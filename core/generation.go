package core

import (
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/effort"
	"annpar/core/graphindex/walk"
	"annpar/core/ivfindex/lists"
)

// A state is all there is to an index as of one write: scalars, and views of arenas.
type state struct {
	walk.View
	seed      uint64
	hasIDs    bool
	largestID int64 // ever used

	calibration effort.Calibration
	profile     effort.Profile
	tuning      arena.Array[float32] // the user's sample queries

	efConstruction int
	coding         Coding
	walks          walkProfile
	centre         arena.Array[float32] // of the vectors, padded; under inner product there is none
	centrality     effort.Centrality

	isIVF bool // the view then has no graph and no codes
	ivf   IVFConfig
	lists lists.Lists
}

func (s *state) arrays() []arena.Shared {
	return append(s.View.Arrays(), &s.tuning, &s.centre, &s.lists)
}

// share returns a second state on the same memory.
func (s *state) share() state {
	shared := *s
	for _, array := range shared.arrays() {
		array.Retain()
	}
	return shared
}

func (s *state) release() {
	for _, array := range s.arrays() {
		array.Release()
	}
}

// A generation is a published state. A reader pins one for the length of its call.
// Memory is unmapped, or reused, only when no generation that can see it is pinned.
type generation struct {
	state
	pins    atomic.Int64 // its readers, and one for being current
	parties parties
}

func newGeneration(s *state) *generation {
	g := &generation{state: s.share()}
	g.pins.Store(1)
	return g
}

func (ix *Index) pin() (*generation, error) {
	for {
		g := ix.current.Load()
		if g == nil {
			return nil, ErrClosed
		}
		if pins := g.pins.Load(); pins > 0 && g.pins.CompareAndSwap(pins, pins+1) {
			return g, nil
		}
	}
}

// Retain adds a pin to a pinned generation.
func (g *generation) Retain() { g.pins.Add(1) }

// Release takes a pin away.
func (g *generation) Release() {
	if g.pins.Add(-1) == 0 {
		g.release()
	}
}
