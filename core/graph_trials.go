package core

import (
	"errors"
	"math"
	"slices"

	"annpar/core/effort"
	"annpar/core/graphindex/walk"
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
)

// With AutoCodes, calibration walks its first samples on each sketch that could pay as well as
// without one. It keeps whichever reaches the default recall with the least work, by counts and fixed costs.

const (
	trialSamples = 2 * roundSamples
	// A sketch takes memory, so it has to save this share of the work.
	leastSaving = 0.1
	// After the first round, a sketch that costs this many times as much is given up.
	hopeless = 1.5
)

// A trial is a view with a sketch, and what the samples have shown of it.
type trial struct {
	view walk.View
	survey
}

// beginTrials takes the sketch out of a draft that may choose its own, and fits the contenders. They must be ended.
func (w *writer) beginTrials() (trials []*trial, err error) {
	if w.coding != AutoCodes {
		return nil, nil
	}
	w.Sketch.Drop(quant.Bytes)
	if w.isDiscrete() { // ties would hide what a sketch misses
		return nil, nil
	}
	size := rowBytes(&w.View, w.precisionOn(&w.View))
	if !w.keepsBytes() && size <= 2*simd.LineBytes { // those who store bytes want little memory, and a line less gains little
		return nil, nil
	}
	for _, kind := range []quant.Kind{quant.Nibbles, quant.Bits} {
		if kind.RowBytes(w.Dim) < size {
			t := &trial{view: w.View}
			t.view.Sketch.Kind, size, trials = kind, kind.RowBytes(w.Dim), append(trials, t)
			if err := t.view.Sketch.Refit(&w.Store, w.Count, w.budget); errors.Is(err, ErrNoMemory) { // calibration matters more
				t.view.Sketch.Drop(quant.Bytes)
				trials = trials[:len(trials)-1]
			} else if err != nil {
				return trials, err
			}
		}
	}
	return trials, nil
}

func endTrials(trials []*trial) {
	for _, t := range trials {
		t.view.Sketch.Drop(quant.Bytes)
	}
}

// judgeTrials ends those that are hopeless or, at last, all of them. It returns the survey to go on with.
func (w *writer) judgeTrials(plain *survey, atLast bool) *survey {
	best, least := plain, (1-leastSaving)*w.work(&w.View, plain)
	var winner *trial
	plain.trials = slices.DeleteFunc(slices.Clone(plain.trials), func(t *trial) bool {
		work := w.work(&t.view, &t.survey)
		if work < least && atLast && !w.walks.OnFloats {
			best, least, winner = &t.survey, work, t
		}
		return atLast || work > hopeless*least
	})
	if winner != nil {
		w.Sketch, winner.view.Sketch = winner.view.Sketch, quant.Codes{}
	}
	return best
}

// trialRecalls go with judgedKs. A higher one would leave too few misses among the samples to go by.
var trialRecalls = [len(judgedKs)]float64{0.95, effort.DefaultRecall}

// work is the cost of a search on a view, as the geometric mean over judgedKs.
func (w *writer) work(view *walk.View, s *survey) float64 {
	costs, plain := w.costsOn(view, &store.Mask{}), w.costs(&store.Mask{})
	calibration, product := effort.Calibration{Stored: s.tally.Curve()}, 1.0
	for i, k := range judgedKs {
		ef := max(k, int(min(calibration.Measured(k, trialRecalls[i]), float64(w.Count))))
		doubtful := max(float64(s.walked.doubtful[i])/float64(s.probes), float64(k))
		cost := costs.walk(ef) + doubtful*costs.rereading(view.RowBytes())
		if view.Refines() {
			cost = costs.walk(ef) + doubtful*costs.rereading(view.Codes.Width) + float64(k)*costs.rereading(view.RowBytes())
		}
		if view.Sketch.Ready() {
			cost += rotationCost*float64(view.Dim) + plain.walk(ef)*float64(s.walked.overflowed[i])/float64(s.probes)
		}
		product *= min(cost, costs.scan(k))
	}
	return math.Pow(product, 1/float64(len(judgedKs)))
}
