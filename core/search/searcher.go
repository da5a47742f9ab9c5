package search

import (
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

// A Request is one search. The view is not empty, and 1 ≤ K ≤ Ef.
type Request struct {
	View  *View
	Query []float32 // as made by Metric.PrepareQuery
	K, Ef int
	// Workers is how many threads may share the walk, the caller included.
	Workers int
}

// A plan is a request with the choice of what to walk on.
type plan struct {
	view        *View
	query       []float32
	k, ef, pool int
	target      Target
	onCodes     bool
	gauge       quant.Gauge
}

// A Searcher answers one request at a time.
type Searcher struct {
	worker
	code []byte
	crew *crew
}

// Release frees the searcher's memory.
func (s *Searcher) Release() {
	s.Walker.Release()
	s.best.Release()
	s.dropCrew()
}

// Search returns the best hits that a walk finds, which last until the next
// search. There are fewer than K only if the walk could reach no more.
func (s *Searcher) Search(r Request) ([]store.Hit, error) {
	if r.View.Codes.Ready() {
		p := s.plan(r, true)
		if trusted, err := s.run(&p, r.Workers); trusted || err != nil {
			return s.best.Settle(), err
		}
	}
	p := s.plan(r, false)
	_, err := s.run(&p, r.Workers)
	return s.best.Settle(), err
}

func (s *Searcher) plan(r Request, onCodes bool) plan {
	p := plan{view: r.View, query: r.Query, k: r.K, ef: r.Ef, pool: r.Ef, onCodes: onCodes}
	if !onCodes {
		p.target = Target{Table: r.View.Table(), Query: simd.Address(r.Query)}
		return p
	}
	codes := &r.View.Codes
	if len(s.code) < codes.Width {
		s.code = make([]byte, codes.Width)
	}
	p.pool, p.target.Query = max(r.Ef, poolFor(r.K)), simd.Address(s.code)
	p.target.Table, p.gauge = codes.EncodeQuery(&r.View.Vectors, r.Query, s.code[:codes.Width])
	return p
}

// run walks and leaves the hits in best. It reports whether they can be trusted.
func (s *Searcher) run(p *plan, workers int) (trusted bool, err error) {
	if workers > 1 {
		if horizon, shared, err := s.runShared(p, workers); shared || err != nil {
			return s.trusts(p, horizon), err
		}
	}
	if err := s.descend(p); err != nil {
		return false, err
	}
	return s.trusts(p, s.finishAlone(p)), nil
}

// descend follows the upper levels down, and stops at the start of the bottom one.
func (s *Searcher) descend(p *plan) error {
	if err := s.best.Reset(p.k); err != nil {
		return err
	}
	g := &p.view.Graph
	if err := s.Start(g, p.view.Count, p.target, p.pool); err != nil {
		return err
	}
	for level := g.Top; level > 0; level-- {
		s.Explore(level, 1)
	}
	s.enter(0, p.ef)
	return nil
}

// finishAlone completes the walk and rescores. It returns the score above which candidates were turned away.
func (s *Searcher) finishAlone(p *plan) (horizon float32) {
	for s.step() {
	}
	candidates := s.Candidates()
	sure := min(p.k, len(candidates))
	s.rescore(p, candidates[:sure])
	s.rescoreWithin(p, candidates[sure:], s.kth(p))
	return s.scoreAt(p.pool)
}
