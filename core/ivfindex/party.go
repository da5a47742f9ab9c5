package ivfindex

import (
	"sync"

	"annpar/core/engine"
	"annpar/core/fault"
	"annpar/core/ivfindex/lists"
)

// When all of a GPU's streams are busy, the single searches that wait go as one batch.

// A party is some such searches. The first is its leader, who waits for a stream and runs them all.
type party struct {
	members []search
	faults  []error // of each member's own
	err     error   // of all
	done    chan struct{}
}

// A partyKey is what the members of a party agree on. Each version of an index has an Index of its own.
type partyKey struct {
	index   *Index
	options engine.SearchOptions
}

var (
	partiesLock sync.Mutex // guards openParties, and the members of those
	openParties = map[partyKey]*party{}
)

func (s search) partyKey() partyKey {
	options := s.query.Options
	options.Progress = nil
	options.Threads = 0
	options.FirstRow = 0
	return partyKey{s.index, options}
}

// joinParty returns the search's party, and its place there.
func (s search) joinParty() (p *party, place int) {
	partiesLock.Lock()
	defer partiesLock.Unlock()
	key := s.partyKey()
	p = openParties[key]
	if p == nil {
		p = &party{done: make(chan struct{})}
		openParties[key] = p
	}
	p.members = append(p.members, s)
	return p, len(p.members) - 1
}

// closeParty makes later searches start another.
func (s search) closeParty() {
	partiesLock.Lock()
	defer partiesLock.Unlock()
	delete(openParties, s.partyKey())
}

// mayJoinParty is true of a single search that neither times out nor is cancelled, since a member cannot leave.
func (s search) mayJoinParty() bool {
	q := s.query
	mayBeCancelled := q.Options.Progress != nil && q.Options.Progress.Brief == 0
	return q.Count == 1 && !q.HasRadius() && q.Options.Timeout == forEver && !mayBeCancelled
}

func (s search) probeAloneOrInParty(probes int) error {
	l, q := &s.index.Lists, s.query
	if stream, err := l.Acquire(noWait, nil); err == nil {
		defer stream.Release()
		return l.LookUp(stream, s.batch(probes, 1), 0, 1)
	}
	// A bad query must not fail the others.
	if err := engine.CheckQueries(q.Base.Metric, q.Rows, q.Base.Dim, q.Options.FirstRow); err != nil {
		return err
	}
	p, place := s.joinParty()
	if place == 0 {
		p.err = fault.Guard(func() error { return s.lead(p, probes) })
		close(p.done)
	}
	<-p.done
	if p.err != nil {
		return p.err
	}
	return p.faults[place]
}

// awaitStream lets others join the party until it has a stream, or has failed in any way.
func (s search) awaitStream() (lists.Stream, error) {
	defer s.closeParty()
	return s.index.Lists.Acquire(forEver, nil)
}

// lead waits for a stream, and then runs the party as a batch with a row for each member.
func (s search) lead(p *party, probes int) error {
	stream, err := s.awaitStream()
	if err != nil {
		return err
	}
	defer stream.Release()
	p.faults = make([]error, len(p.members))
	batch := s.batch(probes, 1)
	batch.Start = func(probing *lists.Query, row int) error {
		return p.members[row].beginRow(probing, batch.Request, 0)
	}
	batch.Judge = func(probing *lists.Query, row int) (int, error) {
		next, err := p.members[row].answerOrGoOn(probing, 0)
		if err != nil {
			p.faults[row] = err
			return probing.Probes, nil
		}
		return next, nil
	}
	return s.index.Lists.LookUp(stream, batch, 0, len(p.members))
}
