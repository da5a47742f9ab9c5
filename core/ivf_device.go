package core

import (
	"errors"

	"annpar/core/graphindex/walk"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
	"annpar/core/store"
)

const (
	// The CPU scans up to so many values sooner than a GPU could answer.
	leastScannedOnDevice = 1 << 21
	// A batch goes in parts of so many queries, two at a time, so that the host works on one while the GPU has the other.
	leastPart, mostPart = 1024, 1 << 14
	// noWait is a timeout.
	noWait = -1
	// A thread finishes queries with about so many results at a time.
	resultsPerGrain = 256
)

// hasVectorsOnDevice reports whether a GPU can score every vector exactly. After its failure the CPU still can.
func (s *state) hasVectorsOnDevice() bool {
	return s.isIVF && s.lists.Ready() && !s.lists.OnCPU() && !s.ivf.Product && s.lists.DeviceErr() == nil
}

// scansOnDevice reports whether an exact search should probe all lists on a GPU.
func (c *call) scansOnDevice() bool {
	isListed := c.mask.Active && c.mask.Words() == nil
	values := float64(c.rows) * float64(c.Live) * float64(c.Width())
	return c.Exact && !isListed && values >= leastScannedOnDevice && c.hasVectorsOnDevice()
}

// scanOnDevice answers an exact search. That is never refused, so it waits for a stream, and leaves a full GPU to the CPU.
func (c *call) scanOnDevice() error {
	c.Timeout = 0
	err := c.lookUpAll(c.lists.Model.Lists)
	if !errors.Is(err, ErrNoMemory) {
		return err
	}
	if c.matches != nil {
		c.matches.hits.Shorten(0)
	}
	return c.scanAll()
}

// lookUpAll answers every query from lists on a GPU, starting with some probes.
func (c *call) lookUpAll(probes int) error {
	shared := *c
	if shared.mayJoinParty() {
		return shared.lookUpAloneOrInParty(probes)
	}
	first, err := c.lists.Acquire(c.Timeout, c.Progress)
	if err != nil {
		return err
	}
	defer first.Release()
	streams, threads := []lists.Stream{first}, allowedThreads(c.Threads)
	part := min(max(c.rows-c.rows/2, leastPart), mostPart)
	if c.rows > part && threads > 1 {
		if second, err := c.lists.Acquire(noWait, nil); err == nil {
			defer second.Release()
			streams = append(streams, second)
		}
	}

	shared.countsInParts = true
	batch := shared.batch(probes, threads/len(streams))
	budget := parallel.Budget{Threads: len(streams), Progress: c.Progress}
	return budget.For(c.rows, part, func(worker, start, end int) error {
		if err := shared.lists.LookUp(streams[worker], batch, start, end); err != nil {
			return err
		}
		shared.Advance(end - start)
		return nil
	})
}

func (c *call) batch(probes, threads int) *lists.Batch {
	request := c.listRequest()
	return &lists.Batch{
		Request: &request,
		Start:   func(q *lists.Query, row int) error { return c.startQuery(q, &request, row) },
		Judge:   c.finishOrGoOn,
		Probes:  probes,
		Threads: threads,
		Grain:   1 + resultsPerGrain/max(c.wanted(), lists.Judged),
	}
}

// findsTruthOnDevice reports whether a calibration is large enough to gain from the GPU.
// A job does without, since it would take the writer's stream.
func (w *writer) findsTruthOnDevice() bool {
	return !w.index.isShadow && w.Live*w.Width() >= leastScannedOnDevice && w.hasVectorsOnDevice()
}

// withTruthFromDevice is withTruth by probing all lists on a GPU. The judge gets no scratch.
func (w *writer) withTruthFromDevice(probes []probe, k int, judge judge) error {
	request := lists.Request{Store: &w.Store, Mask: &store.Mask{}, K: k + 1 + fewCopies, Bound: store.Unbounded, Progress: w.budget.Progress}
	judgeHits := func(q *lists.Query, row int) (int, error) {
		truth, err := q.Hits()
		if err != nil {
			return 0, err
		}
		_, truth = w.withoutOwn(probes[row], truth)
		return q.Probes, judge(nil, walk.Request{Query: q.Vector}, truth[:k])
	}
	batch := lists.Batch{
		Request: &request,
		Start:   func(q *lists.Query, row int) error { return q.Start(&request, w.lists.Model, probes[row].vector) },
		Judge:   judgeHits,
		Probes:  w.lists.Model.Lists,
		Threads: w.budget.Threads,
		Grain:   1,
	}
	stream := w.lists.WriterStream()
	defer stream.Release()
	return w.lists.LookUp(stream, &batch, 0, len(probes))
}
