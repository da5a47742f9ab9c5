package graphindex

import (
	"errors"
	"math"
	"slices"

	"annpar/core/arena"
	"annpar/core/effort"
	"annpar/core/engine"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
)

// With AutoCodes, calibration walks its first samples on each sketch that could pay, as well as
// without one. It keeps whichever reaches the default recall with the least work, by counts and fixed costs.

const (
	contestSamples = 2 * roundSamples
	// A sketch takes memory, so it has to save this share of the work.
	leastSaving = 0.1
	// After the first round, a sketch that costs this many times as much is given up.
	hopelessRatio = 1.5
)

// contestRecalls go with judgedKs. A higher one would leave too few misses among the samples to go by.
var contestRecalls = [len(judgedKs)]float64{0.95, effort.DefaultRecall}

// A contender is the base's view with another sketch, and what the samples have shown of that.
type contender struct {
	view   vectors.View
	survey walkSurvey
}

// A sketchContest must be released.
type sketchContest struct{ all, running []*contender }

// begin takes the sketch out of a draft that may choose its own, and fits the contenders.
func (c *sketchContest) begin(g *Index, t *engine.Txn) error {
	b := t.Base
	if g.coding != AutoCodes {
		return nil
	}
	b.Sketch.Drop(quant.Bytes)
	if g.sampler(t).IsDiscrete() { // ties would hide what a sketch misses
		return nil
	}
	smallest := b.RowBytesIn(b.Coarsest(b.FirstPrecision()))
	if !g.keepsBytes(b) && smallest <= 2*simd.LineBytes { // those who store bytes want little memory, and a line less gains little
		return nil
	}
	for _, kind := range []quant.Kind{quant.Nibbles, quant.Bits} {
		if kind.RowBytes(b.Dim) >= smallest {
			continue
		}
		smallest = kind.RowBytes(b.Dim)
		if err := c.enter(t, kind); err != nil {
			return err
		}
	}
	return nil
}

// enter fits a contender, unless there is no memory for it: the calibration matters more.
func (c *sketchContest) enter(t *engine.Txn, kind quant.Kind) error {
	entrant := &contender{view: t.Base.View}
	entrant.view.Sketch.Kind = kind
	if err := entrant.view.Sketch.Refit(&t.Base.Store, t.Base.Count, t.Budget); err != nil {
		entrant.view.Sketch.Drop(quant.Bytes)
		if errors.Is(err, arena.ErrNoMemory) {
			return nil
		}
		return err
	}
	c.all = append(c.all, entrant)
	c.running = append(c.running, entrant)
	return nil
}

func (c *sketchContest) release() {
	for _, each := range c.all {
		each.view.Sketch.Drop(quant.Bytes)
	}
}

// try walks for an example on each sketch that is still running.
func (c *sketchContest) try(g *Index, b *engine.Base, e *engine.Example) error {
	for _, each := range c.running {
		if err := g.surveyOn(b, &each.view, e, &each.survey); err != nil {
			return err
		}
	}
	return nil
}

// judge drops the hopeless sketches after a round. After the last, it gives the base the best, if one pays.
// plain is the survey without a sketch. It returns the survey to go on with.
func (c *sketchContest) judge(g *Index, b *engine.Base, plain *walkSurvey, isLastRound bool) *walkSurvey {
	toBeat := (1 - leastSaving) * g.workOn(b, &b.View, plain)
	workOf := func(each *contender) float64 { return g.workOn(b, &each.view, &each.survey) }
	if !isLastRound {
		c.running = slices.DeleteFunc(c.running, func(each *contender) bool { return workOf(each) > hopelessRatio*toBeat })
		return plain
	}
	var winner *contender
	for _, each := range c.running {
		if work := workOf(each); work < toBeat {
			winner = each
			toBeat = work
		}
	}
	c.running = nil
	if winner == nil || b.CoarseCodes {
		return plain
	}
	b.Sketch = winner.view.Sketch
	winner.view.Sketch = quant.Codes{}
	return &winner.survey
}

// workOn is the cost of a search on a view, as the geometric mean over judgedKs.
func (g *Index) workOn(b *engine.Base, view *vectors.View, s *walkSurvey) float64 {
	costs, plain := g.costsOn(b, view, &store.Mask{}), g.unfilteredCosts(b)
	calibration := effort.Calibration{Stored: s.Tally.Curve()}
	product := 1.0
	for i, k := range judgedKs {
		ef := max(k, int(min(calibration.Measured(k, contestRecalls[i]), float64(b.Count))))
		reranked := max(float64(s.counts.reranked[i])/float64(s.Samples), float64(k))
		cost := costs.walk(ef) + reranked*rereadingCost(view.RowBytes())
		if view.Refines() {
			cost = costs.walk(ef) + reranked*rereadingCost(view.Codes.Width) + float64(k)*rereadingCost(view.RowBytes())
		}
		if view.Sketch.Ready() { // a walk that overflows is made again without the sketch
			cost += rotationCost*float64(view.Dim) + plain.walk(ef)*float64(s.counts.overflowed[i])/float64(s.Samples)
		}
		product *= min(cost, costs.Scan(k))
	}
	return math.Pow(product, 1/float64(len(judgedKs)))
}
