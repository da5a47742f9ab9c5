package core

import (
	"slices"

	"annpar/core/graphindex/walk"
	"annpar/core/quant"
	"annpar/core/store"
)

// A Coding is what the walks of a graph index read.
type Coding int

const (
	NoCodes Coding = iota
	ByteCodes
	NibbleCodes
	BitCodes
	// AutoCodes are bytes, unless the values are bytes already, and a sketch too where calibration finds that it pays.
	AutoCodes
)

var sketchKinds = map[Coding]quant.Kind{NibbleCodes: quant.Nibbles, BitCodes: quant.Bits}

func (s *state) keepsBytes() bool {
	return s.coding == ByteCodes || s.coding == AutoCodes && s.Element.Size() > 1
}

func (s *state) mustSketch() bool { return s.coding == NibbleCodes || s.coding == BitCodes }

// mayKeep reports whether the settings allow for the view's Codes or its Sketch as it is.
func (s *state) mayKeep(c *quant.Codes) bool {
	if c == &s.Codes {
		return s.keepsBytes()
	}
	return (c.Kind == quant.Nibbles || c.Kind == quant.Bits) && (s.coding == AutoCodes || c.Kind == sketchKinds[s.coding])
}

func (s *state) lacksCodes() bool {
	return s.keepsBytes() && !s.Codes.Ready() || s.mustSketch() && !s.Sketch.Ready()
}

// reads is the coding that walks start on.
func (s *state) reads() Coding {
	switch {
	case s.coding != AutoCodes:
		return s.coding
	case s.Sketch.Ready() && s.Sketch.Kind == quant.Bits:
		return BitCodes
	case s.Sketch.Ready():
		return NibbleCodes
	case s.keepsBytes():
		return ByteCodes
	}
	return NoCodes
}

func (s *state) allCodes() [2]*quant.Codes { return [...]*quant.Codes{&s.Codes, &s.Sketch} }

// keptCodes are those that have to follow the vectors.
func (s *state) keptCodes() (kept []*quant.Codes) {
	if s.keepsBytes() {
		kept = append(kept, &s.Codes)
	}
	if s.Sketch.Kind != quant.Bytes {
		kept = append(kept, &s.Sketch)
	}
	return kept
}

// extendCodes encodes slots start to end.
func (w *writer) extendCodes(start, end int, mayRefit bool) error {
	for _, codes := range w.keptCodes() {
		if err := codes.Extend(&w.Store, start, end, mayRefit, w.budget); err != nil {
			return err
		}
	}
	return nil
}

// borrowsBytes reports whether a bulk add should make bytes to build on, and drop them afterwards.
func (s *state) borrowsBytes() bool { return s.mustSketch() && s.Element.Size() > 1 }

func (w *writer) refitIsDue() bool {
	for _, codes := range w.keptCodes() {
		if w.Live > 0 && codes.Outgrows(w.Metric, 0) {
			return true
		}
	}
	return false
}

// refitIsUrgent is true under inner product if a vector lies off a grid. That is the likeliest answer to many queries.
func (w *writer) refitIsUrgent() bool {
	hasMisfits := func(codes *quant.Codes) bool { return codes.Misfits > 0 }
	return w.Metric == store.InnerProduct && w.Live > 0 && slices.ContainsFunc(w.keptCodes(), hasMisfits)
}

// refitAtOnce does not leave the refit to a job, since searches would miss the vector until that was published.
func (w *writer) refitAtOnce() error {
	if w.Count*w.Width() > quickRefitValues && w.budget.Postpones() {
		return nil
	}
	return w.refit()
}

func (w *writer) refit() error {
	for _, codes := range w.keptCodes() {
		if codes.Outgrows(w.Metric, 0) {
			if err := codes.Refit(&w.Store, w.Count, w.budget); err != nil {
				return err
			}
		}
	}
	w.publish()
	return nil
}

// rowBytes is the size of a row in a precision that the view has.
func rowBytes(view *walk.View, p walk.Precision) int {
	return [...]int{walk.Sketch: view.Sketch.Width, walk.Codes: view.Codes.Width, walk.Values: view.RowBytes()}[p]
}
