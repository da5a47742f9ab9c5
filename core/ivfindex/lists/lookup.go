package lists

import (
	"slices"

	"annpar/core/parallel"
	"annpar/core/store"
)

// This file is the host's side of a search on a GPU. In one round trip the GPU ranks the lists, scans them, and returns
// a page of the least keys. The host knows which slots a search may see and how ties fall, so it decides whether the
// page is enough. The first page nearly always settles a round of probes. A larger one is needed where keys tie,
// product codes are coarse, or entries are not the search's to see.

const (
	// A first page has so many more keys than there are results.
	spareKeys = 8
	// With product codes it has so many keys for each result, and so many more.
	productKeys, spareProductKeys = 6, 100
	// A search within a radius, which may have any number of results, starts with so many.
	keysWithinRadius = 128
	// A page, or a room for candidates, that was too small is followed by one so many times as large.
	pageGrowth = 8
	// The first room for candidates is about this.
	usualCandidates = 2048
)

// A Batch is some searches of lists on a GPU. Several threads may call its functions at once, for different rows.
type Batch struct {
	*Request
	// Start starts a query as that of a row. No query outlasts a round trip, so it is called before and after each.
	Start func(q *Query, row int) error
	// Judge is called after each round. It returns how many probes the query should have in all, and q.Probes to end it.
	Judge  func(q *Query, row int) (probes int, err error)
	Probes int // of the first round
	// Up to Threads threads share the host's work, and each takes Grain replies at a time.
	Threads, Grain int

	// LookUp sets these for the stream.
	Directory  uint32  // the first unit of the directory
	ListLength float64 // the lists' UsualLength
}

// A Page is the size of a reply.
type Page struct {
	Size int // in keys
	// Candidates is the least room for those that the keys are chosen from, if an earlier trip has lacked it.
	Candidates int
}

// A Lookup is what a query keeps between round trips.
type Lookup struct {
	Page
	Probes int
	From   Key // the lists with lower keys have been scanned
	Limit  Key // no higher key is wanted

	row              int
	done             bool
	neededConfidence float64 // as in Query
	found            []Key   // the results so far, with their true scores
	lowest           Key     // earlier pages of this round have had the lower keys
}

// A Reply is a page of keys. Its slices last for one call of Receive.
type Reply struct {
	// Keys has every key up to Through, in no order. Flat lists give true scores, and product codes give lower bounds.
	Keys    []Key
	Through Key
	// Lacking says that the candidates did not fit. Through is then only a better limit.
	Lacking bool
	// Ranked are the probes and the next list, mostly in order. Only a request that is to be judged by its Confidence gets them.
	Ranked []Key
	Next   Key // of the first list that is not probed
}

// LookUp runs the searches of a batch's rows from start up to end, until all are done.
func (l *Lists) LookUp(stream Stream, batch *Batch, start, end int) error {
	b := *batch // Other threads may be running other rows of it.
	b.Directory = l.directory.Start
	b.ListLength = l.UsualLength(b.Store.Live)
	limit := LastKey(b.MaxScore)
	if b.IsJudged() { // It needs some results to be judged by, wherever they lie.
		limit = LastKey(store.Unbounded)
	}
	open := make([]Lookup, end-start)
	for i := range open {
		open[i] = Lookup{Page: b.firstPage(l.Model), Probes: b.Probes, Limit: limit, row: start + i}
	}
	for len(open) > 0 {
		if err := b.fetchAll(stream, sameAsFirst(open)); err != nil {
			return err
		}
		open = slices.DeleteFunc(open, func(lookup Lookup) bool { return lookup.done })
	}
	return nil
}

// sameAsFirst moves the lookups with the first one's page to the front, and returns those.
func sameAsFirst(lookups []Lookup) []Lookup {
	count := 0
	for i := range lookups {
		if lookups[i].Page == lookups[0].Page {
			lookups[count], lookups[i] = lookups[i], lookups[count]
			count++
		}
	}
	return lookups[:count]
}

// fetchAll gets one reply for each lookup, in as many trips as that takes.
func (b *Batch) fetchAll(stream Stream, lookups []Lookup) error {
	for len(lookups) > 0 {
		if err := b.Err(); err != nil {
			return err
		}
		taken, err := stream.Fetch(b, lookups)
		if err != nil {
			return err
		}
		lookups = lookups[taken:]
	}
	return nil
}

// firstPage is the page that each round starts with.
func (b *Batch) firstPage(m *Model) Page {
	keys := b.K + spareKeys
	if b.MaxScore < store.Unbounded {
		keys = min(keys, keysWithinRadius)
	} else if m.HasProductCodes() {
		keys = productKeys*b.K + spareProductKeys
	}
	return Page{Size: min(keys, b.Store.Count+1)}
}

// Send shows the query of each lookup to a function, which must not keep it.
func (b *Batch) Send(lookups []Lookup, send func(i int, q *Query)) error {
	const valuesPerGrain = 1 << 13
	return b.withQueries(lookups, 1+valuesPerGrain/b.Store.Dim, func(i int, q *Query) error {
		send(i, q)
		return nil
	})
}

// Receive takes the reply for each lookup from a function, and leaves the lookup done or ready for its next trip.
func (b *Batch) Receive(lookups []Lookup, reply func(i int) Reply) error {
	return b.withQueries(lookups, b.Grain, func(i int, q *Query) error { return b.receive(&lookups[i], q, reply(i)) })
}

// withQueries calls use with a started query for each lookup.
// Its budget is urgent, since a goroutine can take longer to wake than a trip does.
func (b *Batch) withQueries(lookups []Lookup, grain int, use func(i int, q *Query) error) error {
	budget := parallel.Budget{Threads: min(b.Threads, len(lookups)/grain), Progress: b.Progress, Urgent: true}
	return budget.For(len(lookups), grain, func(_, start, end int) error {
		q := TakeQuery()
		defer q.GiveBack()
		for i := start; i < end; i++ {
			if err := b.Start(q, lookups[i].row); err != nil {
				return err
			}
			if err := use(i, q); err != nil {
				return err
			}
		}
		return nil
	})
}

// receive decides what a lookup needs after a reply: more room, a larger page, more probes or nothing.
func (b *Batch) receive(l *Lookup, q *Query, reply Reply) error {
	if reply.Lacking {
		// The better limit mostly leaves far fewer. Round sizes let more lookups share a trip.
		l.Limit = reply.Through
		l.Candidates = pageGrowth * max(l.Candidates, usualCandidates)
		return nil
	}
	if err := l.resume(q, reply.Keys); err != nil {
		return err
	}
	if reply.Through < q.reader.limit() { // Results may lie past the page.
		l.lowest = max(l.lowest, reply.Through+1)
		l.Size = min(pageGrowth*l.Size, b.Store.Count+1)
		l.suspend(q)
		return nil
	}

	slices.Sort(reply.Ranked)
	if err := q.setProbes(reply.Ranked, l.Probes); err != nil {
		return err
	}
	probes, err := b.Judge(q, l.row)
	if err != nil || probes == l.Probes {
		l.done = true
		return err
	}
	l.Page = b.firstPage(q.Model)
	l.Probes = probes
	l.From = reply.Next
	l.lowest = 0
	l.suspend(q)
	return nil
}

// resume gives a query that has just started what the lookup has found, and then a page.
func (l *Lookup) resume(q *Query, page []Key) error {
	r := &q.reader
	q.NeededConfidence = l.neededConfidence
	r.takeScored(l.found)
	page = slices.DeleteFunc(page, func(key Key) bool { return key < l.lowest })
	if q.Model.HasProductCodes() {
		r.takeBounded(page)
	} else {
		r.takeScored(page)
	}
	r.drain()
	return r.err
}

// suspend keeps what a query has found, for the next trip.
func (l *Lookup) suspend(q *Query) {
	l.found = append(l.found[:0], q.reader.found.items...)
	l.neededConfidence = q.NeededConfidence
	l.Limit = q.reader.limit()
}
