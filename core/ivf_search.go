package core

import (
	"math"
	"slices"

	"annpar/core/fault"
	"annpar/core/ivf"
	"annpar/core/simd"
	"annpar/core/team"
)

const (
	// Calibration cannot know how far a filter or a radius takes a search. Such a search goes on
	// while the later half of its probes gives more results than so many times the allowed misses.
	lateMisses = 4
	// A filtered search looks for at least so many results, to have enough to judge by.
	minJudged = 16
	// A GPU takes up to so many queries, of so many values in all, at once.
	gpuGroup, gpuGroupValues = 64, 1 << 18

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
	probes = c.probesFor(c.wanted()*c.Live/c.Matching(&c.mask), c.Recall)
	return probes, !c.scansSooner(probes) && !(c.lists.OnCPU() && c.Live < minCalibrated)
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
	probes, probing := c.firstProbes()
	if !probing {
		return c.scanAll()
	}
	shared := *c
	if c.rows == 1 {
		return shared.probe(0, 1, probes, c.Threads)
	}
	budget, group := c.budget(float64(c.rows)*c.probingCost(probes)), 1
	if !c.lists.OnCPU() {
		group, budget.Threads = min(gpuGroup, gpuGroupValues/c.Width()), min(budget.Threads, c.ivf.Streams)
	}
	inner := min(c.Threads, team.CPUs) / max(c.rows, 1)
	return budget.For(c.rows, group, func(_, start, end int) error { return shared.probe(start, end, probes, inner) })
}

// probe answers queries start to end together, each on up to threads threads.
func (c *call) probe(start, end, probes, threads int) error {
	judges := c.Probes == 0 && (c.mask.Active || c.matches != nil)
	request := ivf.Request{Store: &c.Store, Mask: &c.mask, K: c.width, Bound: c.bound, Sigmas: c.sigmas(), Workers: 1, Progress: c.Progress}
	if judges {
		request.K = max(c.width, minJudged)
	}
	if cost := c.probingCost(probes); threads > 1 && c.lists.OnCPU() && cost >= sharedCost/2 {
		request.Workers = max(1, min(threads, probes/2, int(cost/workerCost), 1+team.SpareCores(cost >= wakeUpCost)))
	}
	all := make([]*ivf.Query, end-start)
	for i := range all {
		all[i] = ivf.TakeQuery()
		defer all[i].GiveBack()
		if err := all[i].Start(&request, c.lists.Model, c.queries[(start+i)*c.dim:][:c.dim]); err != nil {
			return badQuery(c.FirstRow+start+i, err)
		}
	}
	stream, err := c.lists.Acquire(c.Timeout, c.Progress)
	if err != nil {
		return err
	}
	defer stream.Release()

	for open, lists := all, c.lists.Model.Lists; len(open) > 0; probes = min(2*probes, lists) {
		if err := c.lists.Probe(stream, open, probes); err != nil {
			return err
		}
		var unfinished []*ivf.Query
		for _, q := range open {
			hits, err := q.Hits()
			row, short := start+slices.Index(all, q), c.matches == nil && len(hits) < c.width
			switch {
			case err != nil:
			case probes == lists && short:
				err = fault.New(ErrDevice, "the lists have lost vectors; save the index and load it again")
			case probes == lists || !short && !(judges && q.LateShare(c.lists.Of.Items) > lateMisses*(1-c.Recall)):
				err = c.write(row, hits)
			case c.scansSooner(min(2*probes, lists)):
				err = c.scanRow(row)
			default:
				unfinished = append(unfinished, q)
			}
			if err != nil {
				return err
			}
		}
		open = unfinished
	}
	return nil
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
