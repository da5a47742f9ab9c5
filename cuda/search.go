package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"annpar/core/arena"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
)

const (
	cancelInterval = 10 * time.Millisecond
	// A trip in bulk takes up to so many bytes for each value of the vectors, within these limits. That also bounds how long it runs.
	bulkBytesPerValue             = 2
	leastBulkBytes, mostBulkBytes = 32 << 20, 512 << 20
	mostBulkPinned                = 32 << 20
)

// take waits for one of some streams: for ever if the timeout is 0, and not at all if it is negative.
func take(streams chan *stream, timeout time.Duration, progress *parallel.Progress) (*stream, error) {
	select {
	case s := <-streams:
		return s, nil
	default:
	}
	start := parallel.Now()
	for {
		if err := progress.Err(); err != nil {
			return nil, err
		}
		left := cmp.Or(timeout, math.MaxInt64) - (parallel.Now() - start)
		if left <= 0 {
			return nil, fmt.Errorf("%w: all %d are running searches; raise timeout, or streams", lists.ErrBusy, cap(streams))
		}
		select {
		case s := <-streams:
			return s, nil
		case <-time.After(min(left, cancelInterval)):
		}
	}
}

// A searcher is a stream in the hands of a search.
type searcher struct {
	own   *stream
	lists *backend
}

func (b *backend) Acquire(timeout time.Duration, progress *parallel.Progress) (lists.Stream, error) {
	s, err := take(b.idle, timeout, progress)
	if err != nil {
		return nil, err
	}
	return searcher{s, b}, nil
}

// WriterStream lends the insert stream, which has nothing queued between the writer's calls. No upkeep may be running beside the writer.
func (b *backend) WriterStream() lists.Stream {
	s := b.streams[0]
	s.serial = 0 // Inserts have overwritten its tally.
	return searcher{s, b}
}

func (s searcher) isWriters() bool { return s.own == s.lists.streams[0] }

func (s searcher) Release() {
	if !s.isWriters() {
		s.lists.idle <- s.own
	}
}

func (s searcher) Fetch(batch *lists.Batch, lookups []lists.Lookup) (int, error) {
	values := batch.Store.Count * s.lists.model.Width
	budget := room{min(max(bulkBytesPerValue*values, leastBulkBytes), mostBulkBytes), mostBulkPinned}
	maskBytes := 8 * len(batch.Mask.Words())
	budget = room{budget.device + maskBytes, budget.pinned + maskBytes}
	t := s.lists.newTrip(batch, lookups)
	for len(t.lookups) > 1 && !budget.holds(t.room()) {
		// Trips of even size share each list among more queries than a full one and a rest would.
		trips := max(partsOf(t.room().device, budget.device), partsOf(t.room().pinned, budget.pinned))
		t = s.lists.newTrip(batch, lookups[:partsOf(len(t.lookups), trips)])
	}
	for {
		err := s.run(t)
		switch {
		case err == errMoreTasks:
			t.layOut()
		case err == errNoRoom && len(t.lookups) > 1:
			t = s.lists.newTrip(batch, lookups[:len(t.lookups)/2])
		default:
			return len(t.lookups), err
		}
	}
}

var errNoRoom = fmt.Errorf("%w: the GPU has no room for the candidates of a search", arena.ErrNoMemory)

// run makes a trip on the search's own stream, or else on one in bulk.
func (s searcher) run(t *trip) error {
	// A single search with few candidates needs more only for its filter or for the lists' keys. It must not queue behind batches.
	isUsual := len(t.lookups) == 1 && t.candidateRoom <= singleCandidates && !s.isWriters()
	if isUsual || s.own.room().holds(t.room()) {
		return growAndRun(s.own, t)
	}
	bulk, err := take(s.lists.bulk, 0, t.batch.Progress)
	if err != nil {
		return err
	}
	defer func() { s.lists.bulk <- bulk }()
	err = growAndRun(bulk, t)
	if bulk.scratchBytes > mostBulkBytes && len(t.lookups) == 1 { // One huge search must not hold the memory for ever.
		bulk.dropOwn()
	}
	return err
}

func growAndRun(s *stream, t *trip) error {
	err := s.grow(t.room())
	if errors.Is(err, arena.ErrNoMemory) {
		return errNoRoom
	}
	if err != nil {
		return err
	}
	return t.run(s)
}
