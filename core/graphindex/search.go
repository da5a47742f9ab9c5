package graphindex

import (
	"annpar/core/effort"
	"annpar/core/engine"
	"annpar/core/graphindex/walk"
	"annpar/core/parallel"
	"annpar/core/tuning"
	"annpar/core/vectors"
)

// Each thread of a shared walk gets at least this much of the queue.
var workerBeam = tuning.Int("WORKER_BEAM", 16)

// A search is a query on a graph, with what holds for all of its rows.
type search struct {
	index    *Index
	query    *engine.Query
	costs    costs
	standard effort.Standard // that its walks are held to
}

func (g *Index) newSearch(q *engine.Query) search {
	return search{index: g, query: q, costs: g.costs(q.Base, &q.Mask)}
}

// A rowSearch is the way of one row to its answer, over one walk or several.
type rowSearch struct {
	memory  *walkMemory
	request walk.Request
	route   route   // of the latest walk
	threads int     // the most that may share it
	spent   float64 // on earlier walks

	demand   effort.Demand     // zero until its first walk has stopped
	judgedOn vectors.Precision // finer codes may show that it needs more
}

// Search walks the graph, or scans where that is cheaper.
func (g *Index) Search(q *engine.Query) error {
	s := g.newSearch(q)
	first, walks := s.firstRoute()
	if !walks {
		return q.ScanAll()
	}
	if q.Options.Ef == 0 { // an ef that was set by hand is not second-guessed
		s.standard = q.Base.Profile.Standard(&g.centrality, q.FewestK(), s.depthOf(q.ExpectedK()), q.Options.Recall)
	}
	if q.Count == 1 {
		return s.answerRows([]uint32{0}, first, q.Options.Threads)
	}
	return s.answerBatch(first)
}

// walkOptions are those that every walk on the graph has.
func (g *Index) walkOptions() walk.Options {
	return walk.Options{Graph: &g.Graph, Falloff: g.falloff}
}

// answerRows answers some rows one after another, each on up to some threads.
func (s *search) answerRows(rows []uint32, first route, threads int) error {
	scratch, candidates := walkPool.Take(), 0
	defer func() { walkPool.GiveBack(scratch, candidates) }()
	for _, row := range rows {
		r := rowSearch{memory: &scratch.Memory, route: first, threads: threads}
		err := s.answerRow(int(row), &r)
		candidates = max(candidates, r.memory.searcher.Beam(), r.request.K)
		if err != nil {
			return err
		}
	}
	return nil
}

// answerRow walks until the answer will do, or a scan has become cheaper.
func (s *search) answerRow(row int, r *rowSearch) error {
	q := s.query
	if err := s.beginRow(row, r); err != nil {
		return err
	}
	for {
		s.aim(r)
		answer, walked, err := s.walk(r)
		if err != nil {
			return err
		}
		if err := q.Err(); err != nil {
			return err
		}
		if !walked {
			return q.ScanRow(row, r.request.Precision)
		}
		next, goesFurther := s.nextRoute(r.route, &answer, r.request.K)
		if !goesFurther {
			if !answer.Coarse {
				return q.Answer(row, answer.Hits)
			}
			r.request.Precision = q.Base.Coarsest(r.request.Precision) + 1
			next = r.route
		}
		if !answer.Sparse {
			r.spent += s.costOf(r.route)
		}
		hasSeenAll := goesFurther && r.route.ef == q.Base.Count
		isTooDear := !s.insistsOnWalk() && !s.affords(r.spent+s.costOf(next))
		if hasSeenAll || isTooDear {
			return q.ScanRow(row, r.request.Precision)
		}
		r.route = next
	}
}

// beginRow checks a row and makes its request.
func (s *search) beginRow(row int, r *rowSearch) error {
	q := s.query
	padded, err := r.memory.paddedQuery(q.Base)
	if err != nil {
		return err
	}
	r.request.Request, err = q.Request(row, padded)
	if err != nil {
		return err
	}
	r.request.Options = s.index.walkOptions()
	r.request.Lease = q.Lease
	r.request.Merging = q.Options.Merging
	r.request.MayWiden = s.standard.Applies()
	s.applyTrial(&r.request)
	if q.BreaksTies(row) {
		r.demand = s.standard.Unlike()
	}
	return nil
}

// aim sets the request to the route.
func (s *search) aim(r *rowSearch) {
	request := &r.request
	request.Ef = r.route.ef
	request.Depth = r.route.depth
	request.Acorn = r.route.acorn
	request.Workers = s.workersFor(s.costOf(r.route), r.route.ef, r.threads)
	if s.query.HasRadius() {
		request.K = r.route.ef
	}
	if r.route.ef >= s.query.Base.Live { // whoever asks for a walk past every vector wants none of a sketch's misses
		request.Precision = max(request.Precision, vectors.Codes)
	}
}

// walk makes one walk, which may widen the route. It reports false if it has given way to a scan.
func (s *search) walk(r *rowSearch) (answer vectors.Answer, walked bool, err error) {
	lockstep := s.lockstep()
	switch {
	case s.standard.Applies() && lockstep != nil:
		return s.walkUntilSure(lockstep.Ready(), r)
	case s.standard.Applies():
		return s.walkUntilSure(&r.memory.searcher, r)
	case lockstep != nil:
		answer, err = lockstep.Search(&r.request)
	default:
		answer, err = r.memory.searcher.Search(&r.request)
	}
	return answer, true, err
}

// workersFor is how many of the allowed threads are worth putting on a walk of some cost just now.
func (s *search) workersFor(cost float64, ef, threads int) int {
	lockstep := s.lockstep()
	if lockstep != nil && !lockstep.Rationed {
		return min(max(threads, 1), walk.MaxWorkers)
	}
	if threads < 2 || cost < engine.SharedCost {
		return 1
	}
	if lockstep == nil {
		threads = min(threads, 1+parallel.SpareCores(cost >= engine.WakeUpCost))
	}
	return max(1, min(threads, walk.MaxWorkers, ef/workerBeam, int(cost/walkerCost)))
}
