package lists

import (
	"sync/atomic"

	"annpar/core/parallel"
	"annpar/core/quant"
	"annpar/core/simd"
)

// Probe scans the n best lists of a query on the CPU, less those that it has scanned before.
func (l *Lists) Probe(q *Query, n int) error {
	withNext := min(n+1, q.Model.ListCount) // Confidence looks at the next list too.
	ranked, err := q.ranker.rank(q.Model, q.Model.measure(), q.Vector, withNext)
	if err != nil {
		return err
	}
	if err := q.setProbes(ranked, n); err != nil {
		return err
	}
	if q.scan == nil {
		q.scan = &sharedScan{query: q}
		q.scan.forkJoin.Work = q.scan.work
	}
	return q.scan.run(l.host, l.directory.Start)
}

// A sharedScan is the scan of one query's lists by one or more threads.
// Each has a reader and claims a list at a time, and they share the lowest of their ceilings.
type sharedScan struct {
	query     *Query
	backend   *hostBackend
	directory uint32
	helpers   []*reader // for each thread but the caller, which uses the query's reader
	forkJoin  parallel.ForkJoin

	// All threads write these, so each has a cache line of its own.
	_     [simd.LineBytes]byte
	next  atomic.Int64 // the index of the first list that is not claimed
	_     [simd.LineBytes]byte
	limit atomic.Uint64 // a Key
}

func (s *sharedScan) release() {
	for _, helper := range s.helpers {
		helper.release()
	}
}

// run scans the lists of a round, and gathers what the helpers have found in the query's reader.
func (s *sharedScan) run(backend *hostBackend, directory uint32) error {
	q := s.query
	s.backend = backend
	s.directory = directory
	s.next.Store(0)
	s.limit.Store(uint64(q.reader.limit()))
	for len(s.helpers) < q.Workers-1 {
		s.helpers = append(s.helpers, new(reader))
	}
	workers, err := s.forkJoin.Run(q.Workers)
	if err != nil {
		return err
	}
	for _, helper := range s.helpers[:workers-1] {
		if helper.err != nil {
			return helper.err
		}
		q.reader.takeScored(helper.found.items)
	}
	return q.reader.err
}

// work is one thread's part. The caller is worker 0.
func (s *sharedScan) work(worker int) {
	q := s.query
	r := &q.reader
	if worker > 0 {
		r = s.helpers[worker-1]
		q.startReader(r)
	}
	// Under inner product one sight serves all lists. Else each needs the query's residual from its centroid.
	var estimator quant.Estimator
	if q.Model.isInnerProduct() {
		estimator = r.aim(q, None)
	}
	pool := s.backend.pool()
	keys := q.unscanned()
	for i := s.claim(); i < len(keys) && r.err == nil; {
		// It claims one list ahead, so that the next loads while this one is scanned.
		upcoming := s.claim()
		if upcoming < len(keys) {
			s.prefetch(pool, keys[upcoming].Number())
		}
		list := keys[i].Number()
		if !q.Model.isInnerProduct() {
			estimator = r.aim(q, list)
		}
		r.weights = q.weightsFor(estimator, keys[i])
		s.readList(r, pool, list)
		s.shareCeiling(r)
		r.noteCancel()
		i = upcoming
	}
	r.drain()
}

func (s *sharedScan) claim() int { return int(s.next.Add(1) - 1) }

// readList follows a list's chain of blocks, which the writer may be adding to.
func (s *sharedScan) readList(r *reader, pool hostPool, list uint32) {
	for block := pool.load(s.directory, list); block != None; block = pool.load(block, NextWord) {
		count := pool.load(block, CountWord)
		r.read(&s.query.Model.Coder, pool.unit(block+headerUnits), int(count))
	}
}

// shareCeiling lowers the reader's ceiling or the shared one to the other.
// It needs no compare-and-swap, since any ceiling that gets stored is a true one.
func (s *sharedScan) shareCeiling(r *reader) {
	common := Key(s.limit.Load()).Score()
	if common < r.ceiling {
		r.ceiling = common
	} else if common > r.ceiling {
		s.limit.Store(uint64(r.limit()))
	}
}

// prefetch asks for the start of a list, which the kernel's own prefetches come too late for.
func (s *sharedScan) prefetch(pool hostPool, list uint32) {
	const startBytes = 1024
	if block := pool.load(s.directory, list); block != None {
		simd.PrefetchBytes((*byte)(pool.unit(block)), startBytes)
	}
	m := s.query.Model
	if m.HasProductCodes() && !m.isInnerProduct() {
		simd.PrefetchBytes(simd.Address(m.rotatedCentroid(list)), min(floatBytes*m.Width, startBytes))
	}
}
