package graphindex

import (
	"sync"

	"annpar/core/effort"
	"annpar/core/engine"
	"annpar/core/graphindex/walk"
	"annpar/core/store"
	"annpar/core/vectors"
)

// A long queue slows every step of a walk, so an example is first tried with no more stages than this.
const firstStages = 16

// judgedKs are the numbers of neighbours by which codes are judged.
var judgedKs = [...]int{effort.UsualK, effort.Depth}

// walkCounts are sums over the walks for some examples.
type walkCounts struct {
	coarse    int // for which bytes were too coarse
	scored    int // rows, by the time that the walks had reached profileEf
	allScored int
	// For each of judgedKs: the candidates that have to be reranked, and the walks that have too many of those.
	reranked, overflowed [len(judgedKs)]int
}

func (c *walkCounts) add(other *walkCounts) {
	c.coarse += other.coarse
	c.scored += other.scored
	c.allScored += other.allScored
	for i := range judgedKs {
		c.reranked[i] += other.reranked[i]
		c.overflowed[i] += other.overflowed[i]
	}
}

// A walkSurvey is a survey that also counts the work of the walks.
type walkSurvey struct {
	engine.Survey
	lock   sync.Mutex // guards counts
	counts walkCounts
}

// surveyor walks on the base's own codes.
func (g *Index) surveyor(b *engine.Base) engine.Surveyor {
	return func(e *engine.Example, survey *engine.Survey) error {
		_, err := g.walkInStages(b, &b.View, e, survey)
		return err
	}
}

// surveyOn adds an example to a survey, by a walk on a view that may differ from the base's own in its sketch.
func (g *Index) surveyOn(b *engine.Base, view *vectors.View, e *engine.Example, survey *walkSurvey) error {
	counts, err := g.walkInStages(b, view, e, &survey.Survey)
	survey.lock.Lock()
	defer survey.lock.Unlock()
	survey.counts.add(&counts)
	return err
}

// walkInStages walks at rising ef until it has found every true neighbour of an example, and adds the misses at each ef to a survey.
func (g *Index) walkInStages(b *engine.Base, view *vectors.View, e *engine.Example, survey *engine.Survey) (counts walkCounts, err error) {
	scratch := walkPool.Take()
	defer walkPool.GiveBack(scratch, 0)
	searcher, truth := &scratch.Memory.searcher, e.TrueScores()
	r := g.requestForExample(e, effort.Depth)
	r.View = view
	r.Bound = truth[effort.Depth-1]

	stages := g.stages(b)
	var tally effort.Tally
	isComplete := false
	record := func(stage *walk.Stage) (goesOn bool) {
		ef := stages[stage.Index]
		if ef == profileEf {
			counts.scored = searcher.Scored
		}
		for i, k := range judgedKs {
			if ef <= 2*max(k, profileEf/4) { // about where a default search for k stops
				counts.reranked[i] = stage.Reranked(truth[k-1])
			}
		}
		hitsFor := func(k int) []store.Hit { return stage.Hits(truth[k-1]) }
		isComplete = tally.RecordEach(stage.Index, hitsFor, truth)
		return !isComplete || ef < profileEf
	}
	for tried := 0; tried < len(stages) && !isComplete; {
		tried = min(tried+firstStages, len(stages))
		r.Ef = stages[tried-1]
		if err := searcher.WalkInStages(&r, stages[:tried], record); err != nil {
			return counts, err
		}
		counts.allScored += searcher.Scored
	}

	survey.Add(&tally, new(effort.Tally))
	if r.Precision == vectors.Values {
		counts.coarse = 1
	}
	for i, k := range judgedKs {
		if counts.reranked[i] > walk.MostReranked(2*k) {
			counts.overflowed[i] = 1
		}
	}
	return counts, nil
}

// requestForExample is a walk for k neighbours, whose Ef is yet to be set.
func (g *Index) requestForExample(e *engine.Example, k int) walk.Request {
	r := walk.Request{Request: e.Request, Options: g.walkOptions()}
	r.K = k
	r.Depth = k
	r.Barred = e.Barred
	return r
}

// stages are the efforts to try. They end just past the one at which a scan becomes cheaper.
func (g *Index) stages(b *engine.Base) []int {
	costs, stages := g.unfilteredCosts(b), effort.Stages[:]
	for len(stages) > 1 {
		beforeLast := stages[len(stages)-2]
		if beforeLast < profileEf || costs.walk(beforeLast) <= costs.Scan(effort.Depth) {
			break
		}
		stages = stages[:len(stages)-1]
	}
	return stages
}
