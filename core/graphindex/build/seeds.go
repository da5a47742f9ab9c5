package build

import (
	"slices"

	"annpar/core/graphindex/graph"
	"annpar/core/simd"
	"annpar/core/store"
)

// seedCosine is how alike two directions are when only the longer vector is worth a seed.
const seedCosine = 0.7

// offerSeed makes a node a seed if it is among the longest, and the longest in its
// direction. An inner product has a local maximum in each, and a walk finds but one.
func (w *worker) offerSeed(slot uint32) {
	g, scales := w.view.Graph, w.view.Scales.Items
	if w.view.Metric != store.InnerProduct {
		return
	}
	seeds := g.Seeds()
	place := 0 // seeds are in order, the longest first
	for place < len(seeds) && scales[seeds[place]] <= scales[slot] {
		place++
	}
	if place == graph.MaxSeeds || slices.Contains(seeds, slot) {
		return
	}
	table, scores := w.view.Table(), w.scores[:len(seeds)]
	table.Score(simd.Address(w.view.Values(slot, &w.row)), seeds, scores)
	kept := append(append(w.slots[:0], seeds[:place]...), slot)
	for i, seed := range seeds {
		alike := -float64(scores[i])*float64(scales[seed])*float64(scales[slot]) > seedCosine
		if alike && i < place {
			return
		}
		if !alike && i >= place {
			kept = append(kept, seed)
		}
	}
	g.SeedCount = copy(g.SeedSlots[:], kept)
}
