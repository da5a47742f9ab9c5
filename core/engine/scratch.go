package engine

import (
	"annpar/core/fault"
	"annpar/core/parallel"
)

// Scratch that has held more candidates than this is freed, not kept.
const maxKeptCandidates = 1 << 15

// A Scratch is the working memory of one thread's search.
type Scratch[T any] struct {
	Memory T
	panics uint64 // how many there had been when it was made
}

// A ScratchPool keeps scratch for all indexes.
type ScratchPool[T any] struct {
	idle    parallel.Idle[Scratch[T]]
	release func(*T)
}

// NewScratchPool takes the function that frees the memory. It is for the variables of a package.
func NewScratchPool[T any](release func(*T)) *ScratchPool[T] {
	p := &ScratchPool[T]{idle: parallel.Idle[Scratch[T]]{Most: 4 * parallel.CPUs}, release: release}
	drains = append(drains, p.drain)
	return p
}

// drains has one for each pool.
var drains []func()

// FreeIdleScratch empties all pools. A search for leaks needs that.
func FreeIdleScratch() {
	for _, drain := range drains {
		drain()
	}
}

func (p *ScratchPool[T]) drain() {
	for range p.idle.Most {
		p.release(&p.idle.Take().Memory)
	}
}

// Take trusts no scratch from before a panic, which may have left marks in it.
func (p *ScratchPool[T]) Take() *Scratch[T] {
	s := p.idle.Take()
	if panics := fault.Panics(); s.panics != panics {
		p.release(&s.Memory)
		s = &Scratch[T]{panics: panics}
	}
	return s
}

// GiveBack takes scratch that has held up to some candidates.
func (p *ScratchPool[T]) GiveBack(s *Scratch[T], candidates int) {
	if candidates > maxKeptCandidates || !p.idle.Keep(s) {
		p.release(&s.Memory)
	}
}
