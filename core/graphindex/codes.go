package graphindex

import (
	"slices"

	"annpar/core/engine"
	"annpar/core/quant"
	"annpar/core/store"
)

// A Coding is what the walks of a graph index read. Files and the C interface hold these numbers.
type Coding int

const (
	NoCodes Coding = iota
	ByteCodes
	NibbleCodes
	BitCodes
	// AutoCodes are bytes, unless the values are bytes already, and a sketch too where calibration finds that it pays.
	AutoCodes
)

// Up to this many stored values, a refit of the codes is too quick to put off.
const quickRefitValues = 1 << 22

// isSketch reports whether the coding asks for a sketch, and for no other codes.
func (c Coding) isSketch() bool { return c == NibbleCodes || c == BitCodes }

// sketchKind is that of a new index. quant.Bytes stands for no sketch.
func (c Coding) sketchKind() quant.Kind {
	switch c {
	case NibbleCodes:
		return quant.Nibbles
	case BitCodes:
		return quant.Bits
	}
	return quant.Bytes
}

func (g *Index) keepsBytes(b *engine.Base) bool {
	return g.coding == ByteCodes || g.coding == AutoCodes && b.Element.Size() > 1
}

// mayKeep reports whether the settings allow for the base's Codes or its Sketch, as it is.
func (g *Index) mayKeep(b *engine.Base, codes *quant.Codes) bool {
	if codes == &b.Codes {
		return g.keepsBytes(b)
	}
	isSketch := codes.Kind == quant.Nibbles || codes.Kind == quant.Bits
	return isSketch && (g.coding == AutoCodes || codes.Kind == g.coding.sketchKind())
}

func (g *Index) lacksCodes(b *engine.Base) bool {
	lacksBytes := g.keepsBytes(b) && !b.Codes.Ready()
	lacksSketch := g.coding.isSketch() && !b.Sketch.Ready()
	return b.Live > 0 && (lacksBytes || lacksSketch)
}

// reads is the coding that walks start on.
func (g *Index) reads(b *engine.Base) Coding {
	switch {
	case g.coding != AutoCodes:
		return g.coding
	case b.Sketch.Ready() && b.Sketch.Kind == quant.Bits:
		return BitCodes
	case b.Sketch.Ready():
		return NibbleCodes
	case g.keepsBytes(b):
		return ByteCodes
	}
	return NoCodes
}

// keptCodes are those that have to follow the vectors.
func (g *Index) keptCodes(b *engine.Base) (kept []*quant.Codes) {
	if g.keepsBytes(b) {
		kept = append(kept, &b.Codes)
	}
	if b.Sketch.Kind != quant.Bytes {
		kept = append(kept, &b.Sketch)
	}
	return kept
}

// encode gives codes to the slots from start to end.
func (g *Index) encode(t *engine.Txn, start, end int, mayRefit bool) error {
	for _, codes := range g.keptCodes(t.Base) {
		if err := codes.Extend(&t.Base.Store, start, end, mayRefit, t.Budget); err != nil {
			return err
		}
	}
	return nil
}

func (g *Index) refitIsDue(t *engine.Txn) bool {
	b := t.Base
	isOutgrown := func(codes *quant.Codes) bool { return codes.Outgrows(b.Metric, 0) }
	return b.Live > 0 && slices.ContainsFunc(g.keptCodes(b), isOutgrown)
}

// refitIsUrgent is true under inner product if a vector lies off a grid. That is the likeliest answer to many queries.
func (g *Index) refitIsUrgent(t *engine.Txn) bool {
	b := t.Base
	hasMisfits := func(codes *quant.Codes) bool { return codes.Misfits > 0 }
	return b.Metric == store.InnerProduct && b.Live > 0 && slices.ContainsFunc(g.keptCodes(b), hasMisfits)
}

// refitAtOnce does not leave the refit to a job, since searches would miss the vector until that was published.
func (g *Index) refitAtOnce(t *engine.Txn) error {
	if t.Base.Count*t.Base.Width() > quickRefitValues && t.Budget.Postpones() {
		return nil
	}
	return g.refit(t)
}

// refit makes anew the codes whose grid the vectors have outgrown.
func (g *Index) refit(t *engine.Txn) error {
	b := t.Base
	for _, codes := range g.keptCodes(b) {
		if !codes.Outgrows(b.Metric, 0) {
			continue
		}
		if err := codes.Refit(&b.Store, b.Count, t.Budget); err != nil {
			return err
		}
	}
	t.Publish()
	return nil
}
