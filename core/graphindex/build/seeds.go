package build

import (
	"slices"

	"annpar/core/graphindex/graph"
	"annpar/core/simd"
	"annpar/core/store"
)

// An inner product has a local maximum in each direction, and a walk finds only one of them. So under that
// metric a search also starts from seeds, which are the longest vectors in different directions.

// seedCosine is how alike two directions are when only the longer vector is worth a seed.
const seedCosine = 0.7

// offerSeed makes a node a seed if it is among the longest, and the longest in its direction.
func (w *worker) offerSeed(slot uint32) {
	if w.view.Metric != store.InnerProduct {
		return
	}
	g := w.view.Graph
	inverseLengths := w.view.Scales.Items
	seeds := g.Seeds()
	place := 0 // seeds are in order, the longest first
	for place < len(seeds) && inverseLengths[seeds[place]] <= inverseLengths[slot] {
		place++
	}
	if place == graph.MaxSeeds || slices.Contains(seeds, slot) {
		return
	}
	table := w.view.Table()
	table.Score(simd.Address(w.view.Values(slot, &w.row)), seeds, w.scores[:len(seeds)])
	kept := append(w.slots[:0], seeds[:place]...)
	kept = append(kept, slot)
	for i, seed := range seeds {
		cosine := -float64(w.scores[i]) * float64(inverseLengths[seed]) * float64(inverseLengths[slot])
		isAlike := cosine > seedCosine
		isLonger := i < place
		if isAlike && isLonger {
			return
		}
		if !isAlike && !isLonger {
			kept = append(kept, seed)
		}
	}
	g.SeedCount = copy(g.SeedSlots[:], kept)
}
