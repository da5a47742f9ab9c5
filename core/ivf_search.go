package core

import (
	"math"

	"annpar/core/fault"
	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

const (
	// Rough fixed costs in nanoseconds, like those of costs.go.
	listCostBase, listValueCost = 150, 0.6
	codeByteCost                = 0.05
	rescoredPerResult           = 3
)

// probingCost is that of one query on the CPU.
func (c *call) probingCost(probes int) float64 {
	m := c.lists.Model
	width, entryBytes := float64(m.Width), float64(m.GroupBytes()/simd.GroupRows)
	list := listCostBase + listValueCost*width + c.lists.UsualLength(c.Live)*entryBytes*codeByteCost
	rescoring := float64(rescoredPerResult*(c.wanted()+probes)) * (rescoreRowCost + walkByteCost*width)
	return float64(m.Lists)*(1+scanByteCost*width) + float64(probes)*list + rescoring
}

// scansSooner reports whether to scan the vectors in place of some probes. A GPU is always taken to be quicker.
func (c *call) scansSooner(probes int) bool {
	return c.Probes == 0 && c.lists.OnCPU() && c.probingCost(probes) > c.costs(&c.mask).floatScan()
}

// firstProbes is how many lists to start with, unless the vectors are to be scanned.
func (c *call) firstProbes() (probes int, probing bool) {
	if c.Exact || c.Live == 0 || c.mask.Active && c.mask.Words() == nil {
		return 0, false
	}
	if c.Probes > 0 {
		return min(c.Probes, c.lists.Model.Lists), true
	}
	probes = c.firstProbesFor(c.wanted())
	return probes, !c.scansSooner(probes) && !(c.lists.OnCPU() && c.Live < minCalibrated)
}

// firstProbesFor is for k of the vectors that the filter allows.
func (c *call) firstProbesFor(k int) int {
	return c.probesFor(k*c.Live/c.Matching(&c.mask), c.Recall)
}

// sigmas keeps what product codes lose to a small part of the allowed misses.
func (c *call) sigmas() float64 {
	if c.Probes > 0 {
		return 2.5
	}
	return 2.3 + 0.6*max(math.Log10(0.01/(1-c.Recall)), -1)
}

// probeAll answers every query from the lists.
func (c *call) probeAll() error {
	if c.scansOnDevice() {
		return c.scanOnDevice()
	}
	probes, probing := c.firstProbes()
	if !probing {
		return c.scanAll()
	}
	if !c.lists.OnCPU() {
		return c.lookUpAll(probes)
	}
	shared := *c
	if c.rows == 1 {
		return shared.probe(0, probes, c.Threads)
	}
	budget := c.budget(float64(c.rows) * c.probingCost(probes))
	inner := min(c.Threads, parallel.CPUs) / max(c.rows, 1)
	return budget.For(c.rows, 1, func(_, row, _ int) error { return shared.probe(row, probes, inner) })
}

func (c *call) listRequest() lists.Request {
	request := lists.Request{Store: &c.Store, Mask: &c.mask, K: c.width, Bound: c.bound, HasRadius: c.matches != nil, Progress: c.Progress}
	if c.Exact {
		return request
	}
	request.Sigmas = c.sigmas()
	if c.Probes == 0 {
		request.K, request.Wanted = max(c.width, lists.Judged), c.width
	}
	return request
}

func (c *call) startQuery(q *lists.Query, request *lists.Request, row int) error {
	if err := q.Start(request, c.lists.Model, c.queryAt(row)); err != nil {
		return badQuery(c.FirstRow+row, err)
	}
	return nil
}

// listWorkers is how many of the allowed threads are worth putting on some probes just now.
func (c *call) listWorkers(probes, threads int) int {
	cost := c.probingCost(probes)
	if threads < 2 || cost < sharedCost/2 {
		return 1
	}
	return max(1, min(threads, probes/2, int(cost/workerCost), 1+parallel.SpareCores(cost >= wakeUpCost)))
}

// probe answers a query on the CPU, on up to some threads.
func (c *call) probe(row, probes, threads int) error {
	request := c.listRequest()
	q := lists.TakeQuery()
	defer q.GiveBack()
	err := c.startQuery(q, &request, row)
	for err == nil && probes > q.Probes {
		q.Workers = c.listWorkers(probes-q.Probes, threads)
		if err := c.lists.Probe(q, probes); err != nil {
			return err
		}
		probes, err = c.finishOrGoOn(q, row)
	}
	return err
}

// finishOrGoOn returns how many probes a query should have after a round. If those are the ones it has, it is answered.
func (c *call) finishOrGoOn(q *lists.Query, row int) (int, error) {
	hits, err := q.Hits()
	if err != nil {
		return 0, err
	}
	probes, err := c.probesNeeded(q, row, hits)
	switch {
	case err != nil:
		return 0, err
	case probes == q.Probes:
		return q.Probes, c.write(row, hits)
	case c.scansSooner(probes - q.Probes):
		return q.Probes, c.scanRow(row)
	}
	return probes, nil
}

func (c *call) probesNeeded(q *lists.Query, row int, hits []store.Hit) (int, error) {
	listCount, short := c.lists.Model.Lists, c.matches == nil && len(hits) < c.width
	switch {
	case q.Probes == listCount && short:
		return 0, fault.New(ErrDevice, "the lists have lost vectors; save the index and load it again")
	case short:
		return min(2*q.Probes, listCount), nil
	case q.Probes == listCount || c.Probes > 0 || c.matches == nil && c.isExact(hits[c.width-1]):
		return q.Probes, nil
	}
	// A search within a radius learns its k as it goes.
	k := c.wanted()
	if c.matches != nil {
		k = max(k, len(hits))
		if first := c.firstProbesFor(k); first > q.Probes {
			return min(max(first, q.Probes*4/3), listCount), nil
		}
	}
	confidence, err := q.Confidence(c.lists.Of.Items)
	if err != nil {
		return 0, err
	}
	if q.Needed == 0 && c.breaksTies(row) {
		q.Needed = c.profile.OfLists(k, c.Recall, 0)
	} else if q.Needed == 0 {
		q.Needed = c.profile.OfLists(k, c.Recall, confidence)
	}
	return min(nextProbes(q.Probes, q.Needed/confidence), listCount), nil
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

func (c *call) scanRow(row int) error {
	s := takeScratch()
	defer s.giveBack(c.width)
	r, err := c.request(s, row, 0)
	if err != nil {
		return err
	}
	return c.scanRest(s, row, &r)
}
