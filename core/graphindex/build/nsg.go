package build

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/simd"
	"annpar/core/vectors"
)

// An NSG (Fu et al., VLDB 2019) is made from a draft, an approximate neighbour graph. Each node is searched for
// from the medoid, its links are chosen from what that search passed, and then come the reverse links.
// The draft's anchors stay, and keep every node reachable.

const (
	// The draft is made by insertion with this fraction of the beam.
	draftDivisor = 5
	// Up to so many nodes on the way from the medoid are candidates.
	maxRoute = 32
	// A thread chooses the links of so many nodes at a time.
	nsgGrain = 64
	// The reverse links are made for so many nodes at a time, which bounds their memory.
	reversePiece = 1 << 15

	// The mean is taken over a sample of up to so many rows, and so many values in all.
	meanRows, meanValues = 4096, 1 << 22
	medoidBeam           = 16
)

// nsgLinks are the chosen links of the slots from start to end. They are kept apart while other nodes still search the draft.
type nsgLinks struct {
	start, end, degree int
	memory             arena.Array[uint32]
}

// of is the list of a slot, padded with NoLink.
func (l *nsgLinks) of(slot int) []uint32 { return l.memory.Items[(slot-l.start)*l.degree:][:l.degree] }

// linkNSG links the slots from view.Count to end as an NSG.
func (b *Builder) linkNSG(end int) error {
	g := b.view.Graph
	chosen := nsgLinks{start: b.view.Count, end: end, degree: g.Degree}
	defer chosen.memory.Release()
	if err := chosen.memory.Reserve((end - chosen.start) * g.Degree); err != nil {
		return err
	}
	// A beam below the builder's own marks the draft, whose nodes do not count as progress.
	draftBeam := min(max(b.Beam/draftDivisor, g.Degree), b.Beam-1)
	if err := b.linkShuffled(end, draftBeam); err != nil {
		return err
	}
	if chosen.start == end {
		return nil
	}
	if err := b.Centre(end); err != nil {
		return err
	}
	if err := b.chooseNSGLinks(&chosen); err != nil {
		return err
	}
	for slot := chosen.start; slot < end; slot++ {
		g.InitLinks(0, uint32(slot), chosen.of(slot))
		if err := b.budget.Err(); err != nil {
			return err
		}
	}
	for first := chosen.start; first < end; first += reversePiece {
		if err := b.reverseNSGLinks(&chosen, first, min(first+reversePiece, end)); err != nil {
			return err
		}
	}
	return nil
}

// chooseNSGLinks searches the draft for each new node, and fills in its list.
func (b *Builder) chooseNSGLinks(chosen *nsgLinks) error {
	return b.budget.For(chosen.end-chosen.start, nsgGrain, func(worker, from, to int) error {
		defer b.budget.Advance(to - from)
		for slot := chosen.start + from; slot < chosen.start+to && b.budget.Err() == nil; slot++ {
			links, err := b.worker(worker).chooseFromMedoid(uint32(slot), chosen.end, b.Beam)
			if err != nil {
				return err
			}
			graph.FillList(chosen.of(slot), links)
		}
		return nil
	})
}

// reverseNSGLinks makes the nodes that the slots from start to end have chosen link back to them. Duplicates keep their own links.
func (b *Builder) reverseNSGLinks(chosen *nsgLinks, start, end int) error {
	nodes := b.view.Graph.Nodes.Items
	if err := b.reverse.reserve(end-start, chosen.degree); err != nil {
		return err
	}
	b.reverse.collect(func(visit func(linkRequest)) {
		for slot := start; slot < end; slot++ {
			for _, link := range chosen.of(slot) {
				if link != graph.NoLink && !nodes[slot].Duplicate && !nodes[link].Duplicate {
					visit(newLinkRequest(link, uint32(slot)))
				}
			}
		}
	})
	return b.grantRequests(0, b.budget)
}

// chooseFromMedoid returns a node's new links, from a walk on the slots below count.
func (w *worker) chooseFromMedoid(slot uint32, count, beam int) ([]uint32, error) {
	g := w.view.Graph
	s := w.spaceOf(slot)
	target := s.from(slot)
	if err := w.walker.Start(g, count, target, beam); err != nil {
		return nil, err
	}
	route := w.walker.Approach(w.links[:0:maxRoute])
	w.walker.Explore(0, beam)
	w.takeLive(beam, []uint32{slot})

	// The nodes on the way and the draft's links are candidates too, but none twice.
	w.met.reset(slot)
	for _, candidate := range w.candidates {
		w.met.add(candidate.Slot())
	}
	draftLinks := g.Links(0, slot)
	further := append(w.slots[:0], route...)
	further = append(further, draftLinks...)
	isNeedless := func(other uint32) bool { return !w.isLive(other) || !w.met.add(other) }
	w.consider(&target, slices.DeleteFunc(further, isNeedless), len(w.slots))

	// Duplicates keep the links that join them to each other.
	liesApart := len(w.candidates) > 0 && w.candidates[0].Score() > s.nearZero()
	if !liesApart || g.Nodes.Items[slot].Duplicate {
		return draftLinks, nil
	}
	anchors := append(w.kept[:0], g.Anchors(slot)...)
	pruned := w.withShortcuts(s, w.prune(s, g.Degree))
	return fillUp(anchors, pruned, g.Degree), nil
}

// Centre moves the entry point of an NSG, whose slots lie below count, to the medoid: the node nearest the mean.
func (b *Builder) Centre(count int) error {
	g := b.view.Graph
	if !g.NSG {
		return nil
	}
	w := b.worker(0)
	target := vectors.Scorer{Table: floatSpace(b.view).table, Query: simd.Address(w.mean(count))}
	if err := w.walker.Start(g, count, target, medoidBeam); err != nil {
		return err
	}
	w.walker.Explore(0, medoidBeam)
	for _, candidate := range w.walker.Candidates() {
		if w.isLive(candidate.Slot()) {
			g.Entry = candidate.Slot()
			break
		}
	}
	return nil
}

// mean is that of a sample of the live vectors below count.
func (w *worker) mean(count int) []float32 {
	view := w.view
	samples := min(count, meanRows, meanValues/view.Width())
	sums := make([]float64, view.Width())
	taken := 0
	for i := range samples {
		slot := uint32(i * count / samples)
		if !w.isLive(slot) {
			continue
		}
		taken++
		for column, x := range view.Values(slot, &w.row) {
			sums[column] += float64(x * view.Factor(slot))
		}
	}
	mean := make([]float32, view.Width())
	for column, sum := range sums {
		mean[column] = float32(sum / float64(max(taken, 1)))
	}
	return mean
}
