package core

import (
	"sync/atomic"

	"annpar/core/search"
)

// A generation is a published view. A reader pins one for the length of its call,
// and memory is unmapped only when no generation that has it is pinned or current.
type generation struct {
	*search.View
	held *search.View // released in View's place, whose fields a stalled helper may still read
	pins atomic.Int64 // its readers, and one for being current
}

func newGeneration(view *search.View) *generation {
	held := view.Copy()
	visible := *held
	g := &generation{View: &visible, held: held}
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

func (g *generation) unpin() {
	if g.pins.Add(-1) == 0 {
		g.held.Release()
	}
}

// publish shows the writer's view to the searches that start from now on.
func (ix *Index) publish(view *search.View) { ix.current.Swap(newGeneration(view)).unpin() }
