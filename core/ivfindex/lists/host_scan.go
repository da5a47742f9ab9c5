package lists

import (
	"cmp"
	"sync/atomic"
	"unsafe"

	"annpar/core/parallel"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

// Probe scans the n best lists of a query on the CPU, less those that it has scanned before.
func (l *Lists) Probe(q *Query, n int) error {
	// Confidence looks at the next list too.
	ranked, err := q.ranker.rank(q.Model, q.Model.measure(), q.Vector, min(n+1, q.Model.ListCount))
	if err != nil {
		return err
	}
	if err := q.setProbes(ranked, n); err != nil {
		return err
	}
	if q.crew == nil {
		q.crew = &crew{query: q}
		q.crew.shift.Work = q.crew.work
	}
	return q.crew.scan(l.host, l.directory.Start)
}

// A crew is the threads that scan one query's lists. They claim a list at a time, and share their best bound.
type crew struct {
	query     *Query
	backend   *hostBackend
	directory uint32
	helpers   []*reader
	shift     parallel.ForkJoin

	_     [simd.LineBytes]byte
	next  atomic.Int64
	_     [simd.LineBytes]byte
	limit atomic.Uint64 // a Key
}

func (c *crew) release() {
	if c != nil {
		for _, helper := range c.helpers {
			helper.release()
		}
	}
}

func (c *crew) scan(backend *hostBackend, directory uint32) error {
	q := c.query
	c.backend, c.directory = backend, directory
	c.next.Store(0)
	c.limit.Store(uint64(q.limit()))
	for len(c.helpers) < q.Workers-1 {
		c.helpers = append(c.helpers, new(reader))
	}
	seated, err := c.shift.Run(q.Workers)
	for _, helper := range c.helpers[:seated-1] {
		q.reader.takeScored(helper.found.items)
		err = cmp.Or(err, helper.err)
	}
	return cmp.Or(err, q.reader.err)
}

func (c *crew) work(seat int) {
	q, r := c.query, &c.query.reader
	if seat > 0 {
		r = c.helpers[seat-1]
		q.ready(r)
	}
	var e quant.Estimator
	if q.Model.Metric == store.InnerProduct {
		e = r.aim(q, None)
	}
	probes, pool := q.unscanned(), unsafe.Pointer(c.backend.base.Load())
	for i := c.claim(); i < len(probes) && r.err == nil; {
		list, upcoming := probes[i].Number(), c.claim()
		if upcoming < len(probes) {
			c.prefetch(pool, probes[upcoming].Number())
		}
		if q.Model.Metric != store.InnerProduct {
			e = r.aim(q, list)
		}
		r.weights = q.weigh(e, probes[i])
		for block := atomic.LoadUint32(wordAt(pool, c.directory, list)); block != None; block = atomic.LoadUint32(wordAt(pool, block, NextWord)) {
			r.read(&q.Model.Coder, unitAt(pool, block+1), int(atomic.LoadUint32(wordAt(pool, block, CountWord))))
		}
		c.share(r)
		i, r.err = upcoming, cmp.Or(r.err, q.Err())
	}
	r.drain()
}

func (c *crew) claim() int { return int(c.next.Add(1) - 1) }

// share needs no loop: any bound that gets stored is a true one.
func (c *crew) share(r *reader) {
	if limit := Key(c.limit.Load()); limit.Score() < r.bound {
		r.bound = limit.Score()
	} else if limit.Score() > r.bound {
		c.limit.Store(uint64(LastKey(r.bound)))
	}
}

// prefetch asks for the start of a list, which the sieve's own prefetches come too late for.
func (c *crew) prefetch(pool unsafe.Pointer, list uint32) {
	const startBytes = 1024
	if block := atomic.LoadUint32(wordAt(pool, c.directory, list)); block != None {
		simd.PrefetchBytes((*byte)(unitAt(pool, block)), startBytes)
	}
	m := c.query.Model
	if m.Coding == simd.Nibbles && m.Metric != store.InnerProduct {
		simd.PrefetchBytes(simd.Address(m.rotatedCentroid(list)), min(4*m.Width, startBytes))
	}
}

// aim readies the sight for the query's residual from a list's centroid, or with None for the query itself.
func (r *reader) aim(q *Query, list uint32) quant.Estimator {
	m, centre := q.Model, simd.Zeros[:]
	if m.Coding == simd.Bytes {
		if list != None {
			centre = m.Centroid(list)
		}
		return r.sight.AimBytes(q.Vector, centre)
	}
	if list != None {
		centre = m.rotatedCentroid(list)
	}
	return r.sight.AimNibbles(&m.Coder, q.Rotated, centre, q.Sigmas)
}
