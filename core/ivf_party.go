package core

import (
	"sync"

	"annpar/core/fault"
	"annpar/core/ivfindex/lists"
)

// When all of a GPU's streams are busy, the single searches that wait go as one batch.

// A party is some such calls, with the same options and generation. The first waits for a stream, and runs them all.
type party struct {
	members []*call
	faults  []error // of each member's own
	err     error   // of all
	done    chan struct{}
}

// The parties of a generation are those that still take members.
type parties struct {
	lock sync.Mutex // guards open, and the members of its parties
	open map[SearchOptions]*party
}

// join returns a call's party, and its place there.
func (all *parties) join(options SearchOptions, c *call) (*party, int) {
	all.lock.Lock()
	defer all.lock.Unlock()
	p := all.open[options]
	if p == nil {
		if all.open == nil {
			all.open = map[SearchOptions]*party{}
		}
		p = &party{done: make(chan struct{})}
		all.open[options] = p
	}
	p.members = append(p.members, c)
	return p, len(p.members) - 1
}

func (all *parties) close(options SearchOptions) {
	all.lock.Lock()
	defer all.lock.Unlock()
	delete(all.open, options)
}

// mayJoinParty is true of a single search that neither times out nor is cancelled, since a member cannot leave.
func (c *call) mayJoinParty() bool {
	mayBeCancelled := c.Progress != nil && c.Brief == 0
	return c.rows == 1 && c.matches == nil && c.Timeout == 0 && !mayBeCancelled
}

// sharedOptions are those that a party's members must agree on.
func (c *call) sharedOptions() SearchOptions {
	options := c.SearchOptions
	options.Progress, options.Threads, options.FirstRow = nil, 0, 0
	return options
}

func (c *call) lookUpAloneOrInParty(probes int) error {
	if stream, err := c.lists.Acquire(noWait, nil); err == nil {
		defer stream.Release()
		return c.lists.LookUp(stream, c.batch(probes, 1), 0, 1)
	}
	// A bad query must not fail the others.
	if err := checkQueries(c.Metric, c.queries, c.dim, c.FirstRow); err != nil {
		return err
	}
	p, place := c.parties.join(c.sharedOptions(), c)
	if place == 0 {
		p.err = fault.Guard(func() error { return c.lead(p, probes) })
		close(p.done)
	}
	<-p.done
	if p.err != nil {
		return p.err
	}
	return p.faults[place]
}

func (c *call) lead(p *party, probes int) error {
	stream, err := c.lists.Acquire(0, nil)
	c.parties.close(c.sharedOptions())
	if err != nil {
		return err
	}
	defer stream.Release()
	p.faults = make([]error, len(p.members))
	batch := c.batch(probes, 1)
	batch.Start = func(q *lists.Query, row int) error { return p.members[row].startQuery(q, batch.Request, 0) }
	batch.Judge = func(q *lists.Query, row int) (int, error) {
		next, err := p.members[row].finishOrGoOn(q, 0)
		if err != nil {
			p.faults[row] = err
			return q.Probes, nil
		}
		return next, nil
	}
	return c.lists.LookUp(stream, batch, 0, len(p.members))
}
