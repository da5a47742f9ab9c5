package walk

import "annpar/core/simd"

const (
	// ScanGroup queries can share one pass over the rows.
	ScanGroup = 16
	// scanBlockBytes of rows stay in the cache while each query of a group reads them.
	scanBlockBytes = 16 << 10
)

// A Scanner is one thread's part in scoring every permitted row against a group of queries.
type Scanner struct {
	lanes  []lane
	places [ScanGroup]lane
	order  scanOrder
	slots  [256]uint32
	scores [256]float32
}

// A lane is one query. On floats its hits go straight to best, and on codes through the queue.
type lane struct {
	plan plan
	rescorer
	queue     queue
	encodings encodings
}

// Release frees the scanner's memory.
func (s *Scanner) Release() {
	for i := range s.places {
		s.places[i].best.Release()
		s.places[i].queue.release()
	}
}

// Start begins a scan for up to ScanGroup requests, which differ only in their queries.
func (s *Scanner) Start(requests []Request) error {
	s.lanes = s.places[:len(requests)]
	s.order = newScanOrder(requests[0].View.Extent(&requests[0].Mask))
	for i, r := range requests {
		l := &s.lanes[i]
		r.Ef, r.Depth, r.Precision = 2*poolFor(r.K), r.K, max(r.Precision, Codes)
		l.plan.make(&r, &l.encodings)
		l.plan.sieves, l.plan.pool = false, r.Ef
		if err := l.best.Reset(r.K, r.Bound, r.Progress); err != nil {
			return err
		}
		if l.plan.onCodes() {
			if err := l.queue.reset(l.plan.pool, max(len(s.slots), l.plan.pool/8)); err != nil {
				return err
			}
		}
	}
	return nil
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

func (s *Scanner) scanPlaces(start, end int) {
	first, block := &s.lanes[0].plan, len(s.slots)
	if len(s.lanes) > 1 {
		block = min(block, simd.Padded(scanBlockBytes/first.target.Table.Stride()+1, 4))
	}
	for start < end {
		var slots []uint32
		slots, start = first.View.Select(&first.Mask, start, end, s.slots[:block])
		for i := range s.lanes {
			l := &s.lanes[i]
			if i == 0 {
				l.plan.target.Score(slots, s.scores[:])
			} else {
				l.plan.target.ScoreCached(slots, s.scores[:])
			}
			if !l.plan.onCodes() {
				l.best.Offer(slots, s.scores[:], first.View.Records.Items)
			} else {
				l.queue.offer(slots, s.scores[:], lastCandidate)
			}
		}
	}
}

// Finish returns the answer to the i-th request, from what this scanner and the others have taken in.
func (s *Scanner) Finish(i int, others []*Scanner) Answer {
	l := &s.lanes[i]
	if !l.plan.onCodes() {
		for _, other := range others {
			l.best.Merge(&other.lanes[i].best)
		}
		return Answer{Hits: l.best.Settle()}
	}
	for _, other := range others {
		l.queue.absorb(other.lanes[i].queue.entries)
	}
	return l.finish(&l.plan, &l.queue, lastCandidate)
}
