package ivfindex

import (
	"errors"

	"annpar/core/arena"
	"annpar/core/engine"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
	"annpar/core/store"
	"annpar/core/vectors"
)

const (
	// The CPU scans up to so many values sooner than a GPU could answer.
	leastScannedOnGPU = 1 << 21
	// A batch goes in parts of so many rows, two at a time, so that the host works on one while the GPU has the other.
	leastPart, mostPart = 1024, 1 << 14
	// These are timeouts.
	noWait, forEver = -1, 0
	// A thread finishes rows with about so many results at a time.
	resultsPerGrain = 256
)

// hasVectorsOnGPU reports whether a GPU can score every vector exactly. After its failure the CPU still can.
func (x *Index) hasVectorsOnGPU() bool {
	return x.Lists.Ready() && !x.Lists.OnCPU() && !x.Settings.Product && x.Lists.DeviceErr() == nil
}

// scansOnGPU reports whether an exact search should probe all lists on a GPU.
func (s search) scansOnGPU() bool {
	q := s.query
	values := float64(q.Count) * float64(q.Base.Live) * float64(q.Base.Width())
	return q.Options.Exact && !q.MaskIsList() && values >= leastScannedOnGPU && s.index.hasVectorsOnGPU()
}

// scanOnGPU answers an exact search. That is never refused, so it waits for a stream, and leaves a full GPU to the CPU.
func (s search) scanOnGPU() error {
	s.query.Options.Timeout = forEver
	err := s.probeOnGPU(s.index.Lists.Model.ListCount)
	if !errors.Is(err, arena.ErrNoMemory) {
		return err
	}
	s.query.ForgetAnswers()
	s.query.CountsInParts = false
	return s.query.ScanAll()
}

// probeOnGPU answers every row, starting with some probes.
func (s search) probeOnGPU(probes int) error {
	l, q := &s.index.Lists, s.query
	if s.mayJoinParty() {
		return s.probeAloneOrInParty(probes)
	}
	progress, threads := q.Options.Progress, engine.AllowedThreads(q.Options.Threads)
	first, err := l.Acquire(q.Options.Timeout, progress)
	if err != nil {
		return err
	}
	defer first.Release()
	streams := []lists.Stream{first}
	part := min(max(q.Count-q.Count/2, leastPart), mostPart)
	if q.Count > part && threads > 1 {
		if second, err := l.Acquire(noWait, nil); err == nil {
			defer second.Release()
			streams = append(streams, second)
		}
	}

	q.CountsInParts = true // A GPU's rows come too fast for many threads to count each.
	batch := s.batch(probes, threads/len(streams))
	budget := parallel.Budget{Threads: len(streams), Progress: progress}
	return budget.For(q.Count, part, func(worker, start, end int) error {
		if err := l.LookUp(streams[worker], batch, start, end); err != nil {
			return err
		}
		progress.Advance(end - start)
		return nil
	})
}

func (s search) batch(probes, threads int) *lists.Batch {
	request := s.request()
	return &lists.Batch{
		Request: &request,
		Start:   func(probing *lists.Query, row int) error { return s.beginRow(probing, &request, row) },
		Judge:   s.answerOrGoOn,
		Probes:  probes,
		Threads: threads,
		Grain:   1 + resultsPerGrain/max(s.query.ExpectedK(), lists.MinJudged),
	}
}

// findsTruthOnGPU reports whether a calibration is large enough to gain from the GPU.
// A job does without, since it would take the writer's stream.
func (x *Index) findsTruthOnGPU(t *engine.Txn) bool {
	return !workspaceOf(t).belongsToJob && t.Base.Live*t.Base.Width() >= leastScannedOnGPU && x.hasVectorsOnGPU()
}

// findTruthOnGPU is the sampler's WithTruth, by probing all lists. Its examples' requests have only the query.
func (x *Index) findTruthOnGPU(sampler *engine.Sampler, samples []engine.Sample, k int, judge engine.Judge) error {
	t := sampler.Txn
	request := lists.Request{
		Store:    &t.Base.Store,
		Mask:     &store.Mask{},
		K:        engine.HitsForTruth(k),
		MaxScore: store.Unbounded,
		Progress: t.Budget.Progress,
	}
	begin := func(probing *lists.Query, row int) error {
		return probing.Start(&request, x.Lists.Model, samples[row].Vector)
	}
	judgeHits := func(probing *lists.Query, row int) (int, error) {
		hits, err := probing.Hits()
		if err != nil {
			return 0, err
		}
		example := sampler.NewExample(samples[row], vectors.Request{Query: probing.Vector}, hits, k)
		return probing.Probes, judge(example)
	}
	batch := lists.Batch{
		Request: &request,
		Start:   begin,
		Judge:   judgeHits,
		Probes:  x.Lists.Model.ListCount,
		Threads: t.Budget.Threads,
		Grain:   1,
	}
	stream := x.Lists.WriterStream()
	defer stream.Release()
	return x.Lists.LookUp(stream, &batch, 0, len(samples))
}
