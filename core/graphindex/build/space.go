package build

import (
	"annpar/core/quant"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
)

// A space measures the distances that links are chosen by, on codes or on floats.
//
// An inner product is no distance, so such vectors are linked as if each were
// inverted to x/|x|². That takes the long ones, which win most queries, to the
// centre. The squared distance there is |a − b|² / (|a|²·|b|²).
type space struct {
	view    *linkedView
	onCodes bool
	table   simd.Table
	row     store.Buffer
}

// codeSpace is the zero space if the view has no codes.
func codeSpace(view *linkedView) space {
	if !view.Codes.Ready() {
		return space{}
	}
	return space{view: view, onCodes: true, table: view.Codes.Table(simd.CodeL2)}
}

func floatSpace(view *linkedView) space {
	if view.Metric == store.Cosine {
		return space{view: view, table: view.Table()}
	}
	return space{view: view, table: view.TableBy(simd.L2)}
}

// from measures distances from a slot. The result lasts until the next call.
func (s *space) from(slot uint32) vectors.Scorer {
	target := vectors.Scorer{Table: s.table}
	unit := 1.0
	switch {
	case s.onCodes:
		target.Query = simd.Address(s.view.Codes.Row(slot))
		unit = float64(s.view.Codes.Step)
	case s.view.Metric == store.Cosine:
		row := s.row.Sized(s.view.Width())
		simd.Scale(s.view.Values(slot, &s.row), s.view.Factor(slot), row)
		target.Query = simd.Address(row)
	default:
		target.Query = simd.Address(s.view.Values(slot, &s.row))
	}
	if s.view.Metric == store.InnerProduct {
		target.Scales = s.view.Scales.Items
		unit *= float64(target.Scales[slot])
		target.Weight = unit * unit
	}
	return target
}

// nearZero is the most that a vector lies from its duplicate. Under cosine, only one of the two is rounded.
func (s *space) nearZero() float32 {
	if !s.onCodes && s.view.Metric == store.Cosine {
		return 0x1p-48
	}
	return 0
}

// resolveRank is the neighbour whose distance stands for a node's surroundings.
const resolveRank = 8

// codesResolve reports whether codes are fine enough to choose among a slot's candidates.
func (w *worker) codesResolve(slot uint32, candidates []vectors.Candidate) bool {
	if len(candidates) == 0 {
		return true
	}
	code, loss := w.view.Codes.Recode(&w.view.Vectors, slot, &w.scratch)
	w.slots[0] = candidates[min(resolveRank, len(candidates))-1].Slot()
	w.codes.table.ScoreCached(simd.Address(code), w.slots[:1], w.scores)
	return quant.Resolves(w.view.Dim, loss, w.scores[0])
}
