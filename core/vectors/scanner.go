package vectors

import (
	"annpar/core/quant"
	"annpar/core/simd"
)

const (
	// ScanGroup queries can share one pass over the rows.
	ScanGroup = 16
	// A block has at most so many rows, and about so many bytes if it has to stay in the cache for several queries.
	scanBlockRows, scanBlockBytes = 256, 16 << 10
	// The kernels score so many rows at a time.
	kernelRows = 4
)

// A Scanner is one thread's part in scoring every permitted row against a group of queries.
type Scanner struct {
	lanes  []lane // the part of memory that is in use
	memory [ScanGroup]lane
	order  scanOrder
	slots  [scanBlockRows]uint32
	scores [scanBlockRows]float32
}

// A lane is one query. Exact scores go straight to the reranker's Best, and estimates go through the queue.
type lane struct {
	plan     Plan
	encoding quant.Scratch
	queue    Queue
	reranker Reranker
}

// Release frees the scanner's memory.
func (s *Scanner) Release() {
	for i := range s.memory {
		s.memory[i].reranker.Best.Release()
		s.memory[i].queue.Release()
	}
}

// Start begins a scan for up to ScanGroup requests, which differ only in their queries.
func (s *Scanner) Start(requests []Request) error {
	s.lanes = s.memory[:len(requests)]
	s.order = newScanOrder(requests[0].View.Extent(&requests[0].Mask))
	for i, request := range requests {
		if err := s.lanes[i].start(request); err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) start(r Request) error {
	r.Precision = max(r.Precision, Codes)
	l.plan.Make(&r, &l.encoding)
	l.plan.Pool = 2 * PoolFor(r.K)
	if err := l.reranker.Best.Reset(r.K, r.Bound, r.Progress); err != nil {
		return err
	}
	if !l.plan.OnCodes() {
		return nil
	}
	return l.queue.Reset(l.plan.Pool, max(scanBlockRows, l.plan.Pool/8))
}

// Scan takes in as many places of the store's Extent as lie from start to end. Calls that cover the Extent take each place once.
func (s *Scanner) Scan(start, end int) {
	for start < end {
		place, run := s.order.at(start)
		run = min(run, end-start)
		s.scanPlaces(place, place+run)
		start += run
	}
}

// scanPlaces scores a block of rows against every query before it loads the next block.
func (s *Scanner) scanPlaces(start, end int) {
	first := &s.lanes[0].plan
	block := scanBlockRows
	if len(s.lanes) > 1 {
		rowsInCache := scanBlockBytes/first.Scorer.Table.Stride() + 1
		block = min(block, simd.Padded(rowsInCache, kernelRows))
	}
	for start < end {
		var slots []uint32
		slots, start = first.View.Select(&first.Mask, start, end, s.slots[:block])
		for i := range s.lanes {
			l := &s.lanes[i]
			if i == 0 {
				l.plan.Scorer.Score(slots, s.scores[:])
			} else {
				l.plan.Scorer.ScoreCached(slots, s.scores[:])
			}
			if l.plan.OnCodes() {
				l.queue.Offer(slots, s.scores[:], LastCandidate)
			} else {
				l.reranker.Best.Offer(slots, s.scores[:], first.View.Records.Items)
			}
		}
	}
}

// Finish returns the answer to the i-th request, from what this scanner and the others have taken in.
func (s *Scanner) Finish(i int, others []*Scanner) Answer {
	l := &s.lanes[i]
	if !l.plan.OnCodes() {
		for _, other := range others {
			l.reranker.Best.Merge(&other.lanes[i].reranker.Best)
		}
		return Answer{Hits: l.reranker.Best.Settle()}
	}
	for _, other := range others {
		l.queue.Absorb(other.lanes[i].queue.Entries)
	}
	return l.reranker.Finish(&l.plan, &l.queue, LastCandidate)
}
