package cuda

import (
	"sync"

	"annpar/core/ivf"
)

// loanBytes is how much a search borrows at a time.
const loanBytes = 200_000_000

// A pool is the central pool of a device. Loans last for one search, so whoever lacks room waits for them.
type pool struct {
	bytes   int64
	lock    sync.Mutex // guards the rest
	changed sync.Cond
	space   ivf.Space
	loans   int
	wanted  bool // a writer waits, so nothing more is lent
}

func (p *pool) start(units int) {
	p.bytes, p.space, p.changed.L = int64(units)*ivf.UnitBytes, ivf.NewSpace(units), &p.lock
}

func (p *pool) take(units int, returnsAsMuch bool) (ivf.Extent, error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	taken, fits := p.space.Take(units, returnsAsMuch)
	if !fits && p.loans > 0 {
		for p.wanted = true; p.loans > 0; {
			p.changed.Wait()
		}
		p.wanted = false
		p.changed.Broadcast()
		taken, fits = p.space.Take(units, returnsAsMuch)
	}
	if !fits {
		return taken, p.space.Usage().Full(units)
	}
	return taken, nil
}

func (p *pool) give(e ivf.Extent) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.space.Give(e)
	p.changed.Broadcast()
}

func (p *pool) borrow(bytes int) (ivf.Extent, error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	for units := bytes/ivf.UnitBytes + 1; ; p.changed.Wait() {
		if p.wanted {
			continue
		}
		if lent, fits := p.space.Lend(units, loanBytes/ivf.UnitBytes); fits {
			p.loans++
			return lent, nil
		}
		if p.loans == 0 {
			return ivf.Extent{}, p.space.Usage().Full(units)
		}
	}
}

func (p *pool) repay(e ivf.Extent) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.space.Repay(e)
	p.loans--
	p.changed.Broadcast()
}
