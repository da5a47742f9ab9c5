package ivfindex

import (
	"math"

	"annpar/core/engine"
	"annpar/core/fault"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
)

// These are rough fixed costs in nanoseconds, like those of package engine.
const (
	listCost, listValueCost = 150, 0.6 // for each list that is probed, and for each value of the query there
	codeByteCost            = 0.05
	rerankedPerResult       = 3
	// Each thread on one row gets at least this much to do.
	workerCost = 20_000
)

// A search is a query on inverted lists. It goes in rounds: after each, a row is answered or gets more probes.
type search struct {
	index *Index
	query *engine.Query
}

// Search probes the lists, or scans the vectors where that is cheaper.
func (x *Index) Search(q *engine.Query) error {
	s := search{x, q}
	if s.scansOnGPU() {
		return s.scanOnGPU()
	}
	probes, probing := s.firstProbes()
	switch {
	case !probing:
		return q.ScanAll()
	case !x.Lists.OnCPU():
		return s.probeOnGPU(probes)
	case q.Count == 1:
		return s.probeOnCPU(0, probes, q.Options.Threads)
	}
	budget, threads := q.BudgetFor(float64(q.Count)*s.costOf(probes)), q.ThreadsPerRow()
	return budget.For(q.Count, 1, func(_, row, _ int) error { return s.probeOnCPU(row, probes, threads) })
}

// costOf is that of some probes for one row on the CPU.
func (s search) costOf(probes int) float64 {
	l, q := &s.index.Lists, s.query
	width, entryBytes := float64(l.Model.Width), float64(l.Model.GroupBytes()/simd.GroupRows)
	ranking := float64(l.Model.ListCount) * (1 + engine.ScanByteCost*width)
	list := listCost + listValueCost*width + l.UsualLength(q.Base.Live)*entryBytes*codeByteCost
	reranking := float64(rerankedPerResult*(q.ExpectedK()+probes)) * (engine.RerankRowCost + engine.FetchByteCost*width)
	return ranking + float64(probes)*list + reranking
}

// scansSooner reports whether to scan the vectors in place of some probes. A GPU is always taken to be quicker.
func (s search) scansSooner(probes int) bool {
	return s.query.Options.Probes == 0 && s.index.Lists.OnCPU() && s.costOf(probes) > s.query.ScanCosts().ExactScan()
}

// firstProbes is how many lists to start with, unless the vectors are to be scanned.
func (s search) firstProbes() (probes int, probing bool) {
	l, q := &s.index.Lists, s.query
	if q.Options.Exact || q.Base.Live == 0 || q.MaskIsList() {
		return 0, false
	}
	if q.Options.Probes > 0 {
		return min(q.Options.Probes, l.Model.ListCount), true
	}
	if l.OnCPU() && !q.Base.IsCalibratable() {
		return 0, false
	}
	probes = s.firstProbesFor(q.ExpectedK())
	return probes, !s.scansSooner(probes)
}

// firstProbesFor is for k of the vectors that the filter allows.
func (s search) firstProbesFor(k int) int {
	q := s.query
	return s.index.probesFor(q.Base, k*q.Base.Live/q.Matching(), q.Options.Recall)
}

// sigmas keeps what product codes lose to a small part of the allowed misses.
func (s search) sigmas() float64 {
	options := &s.query.Options
	if options.Probes > 0 {
		return 2.5
	}
	return 2.3 + 0.6*max(math.Log10(0.01/(1-options.Recall)), -1)
}

func (s search) request() lists.Request {
	q := s.query
	request := lists.Request{
		Store:     &q.Base.Store,
		Mask:      &q.Mask,
		K:         q.K,
		MaxScore:  q.MaxScore,
		HasRadius: q.HasRadius(),
		Progress:  q.Options.Progress,
	}
	if q.Options.Exact {
		return request
	}
	request.Sigmas = s.sigmas()
	if q.Options.Probes == 0 { // it needs enough results to judge by
		request.K = max(q.K, lists.MinJudged)
		request.Wanted = q.K
	}
	return request
}

// beginRow checks a row, and starts its probing.
func (s search) beginRow(probing *lists.Query, request *lists.Request, row int) error {
	if err := probing.Start(request, s.index.Lists.Model, s.query.Row(row)); err != nil {
		return s.query.BadRow(row, err)
	}
	return nil
}

// workersFor is how many of the allowed threads are worth putting on some probes just now.
func (s search) workersFor(probes, threads int) int {
	cost := s.costOf(probes)
	if threads < 2 || cost < engine.SharedCost/2 {
		return 1
	}
	return max(1, min(threads, probes/2, int(cost/workerCost), 1+parallel.SpareCores(cost >= engine.WakeUpCost)))
}

// probeOnCPU answers a row on up to some threads, starting with some probes.
func (s search) probeOnCPU(row, probes, threads int) error {
	request := s.request()
	probing := lists.TakeQuery()
	defer probing.GiveBack()
	if err := s.beginRow(probing, &request, row); err != nil {
		return err
	}
	for probes > probing.Probes {
		probing.Workers = s.workersFor(probes-probing.Probes, threads)
		err := s.index.Lists.Probe(probing, probes)
		if err != nil {
			return err
		}
		probes, err = s.answerOrGoOn(probing, row)
		if err != nil {
			return err
		}
	}
	return nil
}

// answerOrGoOn returns how many probes a row should have after a round. If those are the ones that it has, it is answered.
func (s search) answerOrGoOn(probing *lists.Query, row int) (probes int, err error) {
	hits, err := probing.Hits()
	if err != nil {
		return 0, err
	}
	probes, err = s.probesNeeded(probing, row, hits)
	switch {
	case err != nil:
		return 0, err
	case probes == probing.Probes:
		return probing.Probes, s.query.Answer(row, hits)
	case s.scansSooner(probes - probing.Probes):
		return probing.Probes, s.query.ScanRow(row, vectors.Values)
	}
	return probes, nil
}

// probesNeeded is how many probes a row needs in all, by the hits that it has so far.
func (s search) probesNeeded(probing *lists.Query, row int, hits []store.Hit) (int, error) {
	q, done, all := s.query, probing.Probes, s.index.Lists.Model.ListCount
	switch {
	case q.IsShort(hits) && done == all:
		return 0, fault.New(fault.ErrDevice, "the lists have lost vectors; save the index and load it again")
	case q.IsShort(hits):
		return min(2*done, all), nil
	case done == all, q.Options.Probes > 0:
		return done, nil
	case !q.HasRadius() && q.IsCopy(hits[q.K-1]):
		return done, nil
	}
	k := q.ExpectedK()
	if q.HasRadius() { // it learns its k as it goes
		k = max(k, len(hits))
		if first := s.firstProbesFor(k); first > done {
			return min(max(first, done*4/3), all), nil
		}
	}
	confidence, err := probing.Confidence(s.index.Lists.Assignments.Items)
	if err != nil {
		return 0, err
	}
	if probing.NeededConfidence == 0 {
		firstConfidence := confidence * probing.Trust()
		if q.BreaksTies(row) { // which makes it unlike the data, however sure it looks
			firstConfidence = 0
		}
		probing.NeededConfidence = q.Base.Profile.OfLists(k, q.Options.Recall, firstConfidence)
	}
	return min(nextProbes(done, probing.NeededConfidence/confidence), all), nil
}

// nextProbes is how many probes a search should have in all, if it needs so many times its confidence.
// They grow in a few fixed steps, so that a GPU needs few round trips.
func nextProbes(probes int, shortfall float64) int {
	switch {
	case shortfall <= 1:
		return probes
	case shortfall < 1.3:
		return probes*4/3 + 1
	case shortfall < 2:
		return probes*7/4 + 1
	}
	return probes*5/2 + 1
}
