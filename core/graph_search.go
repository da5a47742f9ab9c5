package core

import (
	"cmp"
	"math"

	"annpar/core/effort"
	"annpar/core/graphindex/walk"
	"annpar/core/parallel"
	"annpar/core/store"
)

const (
	// A walk is repeated if its results lay so deep that they call for this much more effort.
	repeatRatio = 1.3
	// From this share of permitted nodes on, a plain walk wastes too little for a narrow one to gain.
	maxNarrowShare = 0.6
	// A filtered walk may be in vain, so it gets at most this share of the time of an exact scan.
	maxWastedShare = 0.4
)

// A route is one try at a query. What a filter forbids, and what has been removed,
// takes up places in the queue, so the results lie deeper in it than k. The effort
// follows that depth: first as expected, and then as found around the query.
type route struct {
	depth, ef int
	narrow    bool
}

// byHand reports whether the caller has asked for a walk, whatever it costs.
func (c *call) byHand() bool { return c.Ef > 0 && !c.mask.Active }

// firstEffort is the calibrated ef that a walk for the nearest depth nodes starts with.
func (s *state) firstEffort(depth int, recall float64) int {
	ef := s.calibration.Effort(depth, s.Live, recall)
	// Keeping off a sample makes it harder than a new query, which leaves a margin, but not under inner product.
	if s.Metric != store.InnerProduct {
		ef = effort.First(ef, depth)
	}
	return min(ef, s.Count)
}

// effortAt is the ef that finds the nearest depth nodes.
func (c *call) effortAt(depth int) int {
	if c.matches != nil { // the radius may hold one vector alone, and the very nearest can be the hardest to find
		return max(c.firstEffort(depth, c.Recall), c.firstEffort(1, c.Recall))
	}
	if c.Ef == 0 {
		return c.firstEffort(depth, c.Recall)
	}
	ef := min(c.Ef, c.Count)
	if depth > c.width {
		ef = max(int(float64(ef)*math.Sqrt(float64(depth)/float64(c.width))), depth+depth/4)
	}
	return min(max(ef, depth), c.Count)
}

func (c *call) plainRoute(depth int) route {
	depth = min(depth, c.Count)
	return route{depth: depth, ef: c.effortAt(depth)}
}

func (c *call) cost(r route) float64 {
	if r.narrow {
		return c.costs(&c.mask).narrowWalk(r.ef)
	}
	return c.costs(&c.mask).walk(r.ef)
}

// affords reports whether walks that cost so much in all beat a scan.
func (c *call) affords(cost float64) bool {
	costs := c.costs(&c.mask)
	if c.mask.Active && cost > maxWastedShare*costs.floatScan() {
		return false
	}
	return cost < costs.scan(c.width)
}

// firstRoute is the cheapest way to start, unless that is to scan.
func (c *call) firstRoute() (first route, walks bool) {
	if c.Exact || c.mask.Active && c.mask.Words() == nil || c.Live < minCalibrated && !c.byHand() {
		return route{}, false
	}
	wanted, matching := c.wanted(), c.Matching(&c.mask)
	first = c.plainRoute((wanted*c.Linked() + matching/2) / matching)
	if c.byHand() {
		return first, true
	}
	if share := float64(matching) / float64(c.Linked()); c.mask.Active && c.matches == nil && share >= walk.MinAcornShare && share < maxNarrowShare {
		if narrow := (route{wanted, c.effortAt(wanted), true}); narrow.ef < matching && c.cost(narrow) < c.cost(first) {
			first = narrow
		}
	}
	return first, first.ef < c.Count && c.affords(c.cost(first))
}

// nextRoute judges a walk's answer, which had room for so many hits. If it will not do, it returns a route that goes further.
func (c *call) nextRoute(last route, answer *walk.Answer, room int) (next route, again bool) {
	expected := c.width * c.Linked() / c.Matching(&c.mask)
	short := c.matches == nil && len(answer.Hits) < c.width
	switch {
	case answer.Sparse || short && last.narrow:
		return c.plainRoute(max(answer.Depth, expected)), true
	case short:
		return c.plainRoute(max(2*last.ef, last.ef*c.width*4/(4*len(answer.Hits)+1))), true
	case c.matches != nil && max(answer.Depth, len(answer.Hits)) >= room*4/5 && room < c.Count: // more may lie just beyond
		return c.plainRoute(max(4*room, last.ef)), true
	case c.Ef == 0 && answer.Depth <= last.ef: // its confidence has allowed for the depth
		return last, false
	case answer.Depth > last.depth:
		next = c.plainRoute(answer.Depth)
		return next, float64(next.ef) > repeatRatio*float64(last.ef) || answer.Depth > last.ef
	}
	return last, false
}

// walkAll answers every query from the graph.
func (c *call) walkAll() error {
	first, walks := c.firstRoute()
	if !walks {
		return c.scanAll()
	}
	c.walkStandard = c.standard()
	if c.rows == 1 {
		return c.walk([]uint32{0}, first, c.Threads)
	}
	return c.walkBatch(first)
}

// walk answers some queries, each on up to threads threads.
func (c *call) walk(rows []uint32, first route, threads int) error {
	s, longest := takeScratch(), 0
	defer func() { s.giveBack(longest) }()
	for _, row := range rows {
		r, err := c.request(s, int(row), 0)
		if err == nil {
			err = c.walkOne(s, int(row), &r, first, threads)
		}
		longest = max(longest, s.searcher.Beam(), r.K)
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *call) walkOne(s *scratch, row int, r *walk.Request, route route, threads int) error {
	p := pursuit{threads: threads, means: &s.means}
	if c.breaksTies(row) {
		p.demand = c.walkStandard.Unlike()
	}
	for {
		r.Ef, r.Depth, r.Acorn = route.ef, route.depth, route.narrow
		r.Workers = c.workersFor(c.cost(route), route.ef, threads)
		if c.matches != nil {
			r.K = route.ef
		}
		if route.ef >= c.Live { // whoever asks for a walk past every vector wants none of a sketch's misses
			r.Precision = max(r.Precision, walk.Codes)
		}
		answer, walked, err := c.search(s, r, &route, &p)
		if err = cmp.Or(err, c.Err()); err != nil {
			return err
		}
		if !walked {
			return c.scanRest(s, row, r)
		}
		next, again := c.nextRoute(route, &answer, r.K)
		switch {
		case !again && !answer.Coarse:
			return c.write(row, answer.Hits)
		case !again:
			r.Precision, next = c.Coarsest(r.Precision)+1, route
		}
		if !answer.Sparse {
			p.spent += c.cost(route)
		}
		if again && route.ef == c.Count || !c.byHand() && !c.affords(p.spent+c.cost(next)) {
			return c.scanRest(s, row, r)
		}
		route = next
	}
}

// search makes one walk, which may widen its route. It reports false if it has given way to a scan.
func (c *call) search(s *scratch, r *walk.Request, route *route, p *pursuit) (answer walk.Answer, walked bool, err error) {
	switch {
	case c.walkStandard.Applies():
		r.MayWiden = true
		if c.Lockstep != nil {
			return c.walkUntilSure(c.Lockstep.Ready(), r, route, p)
		}
		return c.walkUntilSure(&s.searcher, r, route, p)
	case c.Lockstep != nil:
		answer, err = c.Lockstep.Search(r)
	default:
		answer, err = s.searcher.Search(r)
	}
	return answer, true, err
}

// workersFor is how many of the allowed threads are worth putting on a walk of some cost just now.
func (c *call) workersFor(cost float64, ef, threads int) int {
	if c.Lockstep != nil && !c.Lockstep.Rationed {
		return min(max(threads, 1), walk.MaxWorkers)
	}
	if threads < 2 || cost < sharedCost {
		return 1
	}
	if c.Lockstep == nil {
		threads = min(threads, 1+parallel.SpareCores(cost >= wakeUpCost))
	}
	return max(1, min(threads, walk.MaxWorkers, ef/workerBeam, int(cost/walkerCost)))
}
