package core

import (
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/graphindex"
	"annpar/core/ivfindex"
)

// A state is all there is to an index as of one version: scalars, and views of arenas.
// It holds each kind by value, since a forked child could not call through an interface that it inherits.
type state struct {
	base  engine.Base
	isIVF bool // which of these is in use
	graph graphindex.Index
	ivf   ivfindex.Index
}

func (s *state) arrays() []arena.Shared { return append(s.base.Arrays(), s.kind().Arrays()...) }

// share returns a second state on the same memory, which must be released too.
func (s *state) share() state {
	shared := *s
	arena.RetainAll(shared.arrays())
	return shared
}

func (s *state) release() { arena.ReleaseAll(s.arrays()) }

// A generation is a published state. A reader pins one for the length of its call.
// Memory is unmapped, or reused, only when no generation that can see it is pinned.
type generation struct {
	state
	pins atomic.Int64 // its readers, and one for being current
}

func newGeneration(s *state) *generation {
	g := &generation{state: s.share()}
	g.pins.Store(1)
	return g
}

// pin returns the current generation, which must be released.
func (ix *Index) pin() (*generation, error) {
	for {
		g := ix.current.Load()
		if g == nil {
			return nil, ErrClosed
		}
		// A generation without pins has been released, and must not come back.
		pins := g.pins.Load()
		if pins > 0 && g.pins.CompareAndSwap(pins, pins+1) {
			return g, nil
		}
	}
}

func (g *generation) isPinned() bool { return g.pins.Load() > 0 }

// Retain adds a pin to a pinned generation.
func (g *generation) Retain() { g.pins.Add(1) }

// Release takes a pin away.
func (g *generation) Release() {
	if g.pins.Add(-1) == 0 {
		g.release()
	}
}
