package cuda

import (
	"errors"
	"fmt"
	"math"
	"time"

	"annpar/core/arena"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
)

// A search holds a search stream from Acquire to Release, and each Fetch is one trip to the device and back.
// A trip that is too large for that stream's memory borrows a bulk stream.

const (
	// A search that waits for a stream looks so often whether it has been cancelled.
	cancelInterval = 10 * time.Millisecond
	// A bulk trip takes up to so many bytes for each value of the vectors, within these limits. That also bounds how long it runs.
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
	if timeout == 0 {
		timeout = math.MaxInt64
	}
	start := parallel.Now()
	for {
		if err := progress.Err(); err != nil {
			return nil, err
		}
		left := timeout - (parallel.Now() - start)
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

// A searcher is a stream in the hands of a search. It is a lists.Stream.
type searcher struct {
	own     *stream
	backend *backend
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
	s := b.insertStream()
	s.serial = 0 // Inserts have overwritten its tally.
	return searcher{s, b}
}

func (s searcher) isWriters() bool { return s.own == s.backend.insertStream() }

func (s searcher) Release() {
	if !s.isWriters() {
		s.backend.idle <- s.own
	}
}

func (s searcher) Fetch(batch *lists.Batch, lookups []lists.Lookup) (int, error) {
	t := s.backend.largestTrip(batch, lookups)
	for {
		err := s.run(t)
		switch {
		case err == errMoreTasks:
			t.layOut()
		case err == errNoRoom && len(t.lookups) > 1:
			t = s.backend.newTrip(batch, lookups[:len(t.lookups)/2])
		default:
			return len(t.lookups), err
		}
	}
}

// largestTrip takes as many of some lookups as a bulk stream should have memory for, and at least one.
func (b *backend) largestTrip(batch *lists.Batch, lookups []lists.Lookup) *trip {
	values := batch.Store.Count * b.model.Width
	maskBytes := len(arena.AsBytes(batch.Mask.Words()))
	most := room{
		device: maskBytes + min(max(bulkBytesPerValue*values, leastBulkBytes), mostBulkBytes),
		pinned: maskBytes + mostBulkPinned,
	}
	t := b.newTrip(batch, lookups)
	for len(t.lookups) > 1 && !most.holds(t.room()) {
		// Trips of even size share each list among more queries than a full one and a rest would.
		trips := max(partsOf(t.room().device, most.device), partsOf(t.room().pinned, most.pinned))
		t = b.newTrip(batch, lookups[:partsOf(len(t.lookups), trips)])
	}
	return t
}

var errNoRoom = fmt.Errorf("%w: the GPU has no room for the candidates of a search", arena.ErrNoMemory)

// run makes a trip on the search's own stream, or else on a bulk stream.
func (s searcher) run(t *trip) error {
	// A single search with few candidates needs more only for its filter or for the lists' keys. It must not queue behind batches.
	isUsual := len(t.lookups) == 1 && t.candidateRoom <= singleCandidates && !s.isWriters()
	if isUsual || s.own.room().holds(t.room()) {
		return growAndRun(s.own, t)
	}
	bulk, err := take(s.backend.bulk, 0, t.batch.Progress)
	if err != nil {
		return err
	}
	defer func() { s.backend.bulk <- bulk }()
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
