package build

import (
	"slices"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/simd"
	"annpar/core/store"
	"annpar/core/vectors"
)

// An NSG (Fu et al., VLDB 2019) is made from a draft, an approximate neighbour graph. Each node is searched for
// from the medoid, its links are chosen from what that search passed, and then come the reverse links.
// The draft's anchors stay, so nothing is left to attach.

const (
	// The draft is made by insertion with this fraction of the beam.
	draftDivisor = 5
	maxRoute     = 32
	reversePiece = 1 << 15
	centreRows   = 4096
)

// spreadOut links the slots from view.Count to end as an NSG.
func (b *Builder) spreadOut(end int) error {
	g, start := b.view.Graph, b.view.Count
	var chosen arena.Array[uint32]
	defer chosen.Release()
	if err := chosen.Reserve((end - start) * g.Degree); err != nil {
		return err
	}
	if err := b.linkShuffled(end, min(max(b.Beam/draftDivisor, g.Degree), b.Beam-1)); err != nil || start == end {
		return err
	}
	if err := b.Centre(end); err != nil {
		return err
	}
	linksOf := func(i int) []uint32 { return chosen.Items[i*g.Degree:][:g.Degree] }
	err := b.budget.For(end-start, 64, func(worker, from, to int) (err error) {
		for i := from; i < to && err == nil && b.budget.Err() == nil; i++ {
			err = b.worker(worker).chooseFromMedoid(insertion{slot: uint32(start + i), count: end, beam: b.Beam}, linksOf(i))
		}
		b.budget.Advance(to - from)
		return err
	})
	for i := 0; i < end-start && err == nil; i++ {
		g.InitLinks(0, uint32(start+i), linksOf(i))
		err = b.budget.Err()
	}
	for first := 0; first < end-start && err == nil; first += reversePiece {
		last := min(first+reversePiece, end-start)
		if err := b.reverse.reserve(last-first, g.Degree); err != nil {
			return err
		}
		_, err = b.grant(0, func(visit func(request)) {
			for i := first; i < last; i++ {
				for _, link := range linksOf(i) {
					if link != graph.NoLink && !g.Nodes.Items[start+i].Copy && !g.Nodes.Items[link].Copy {
						visit(newRequest(link, uint32(start+i)))
					}
				}
			}
		}, b.budget)
	}
	return err
}

// chooseFromMedoid writes a node's new links to out, and pads them.
func (w *worker) chooseFromMedoid(in insertion, out []uint32) error {
	g, s := w.view.Graph, w.spaceOf(in.slot)
	target := s.from(in.slot)
	if err := w.walker.Start(g, in.count, target, in.beam); err != nil {
		return err
	}
	links := g.Links(0, in.slot)
	route := w.walker.Approach(w.links[:0:maxRoute])
	w.walker.Explore(0, in.beam)
	w.candidates, in.replaced = w.candidates[:0], []uint32{in.slot}
	w.takeLive(w.walker.Candidates(), in)
	w.met.reset(in.slot)
	for _, candidate := range w.candidates {
		w.met.add(candidate.Slot())
	}
	further := slices.DeleteFunc(append(append(w.slots[:0], route...), links...), func(slot uint32) bool { return !w.isLive(slot) || !w.met.add(slot) })
	w.consider(&target, further, len(w.slots))
	// Copies keep the links that join them to each other.
	if len(w.candidates) > 0 && w.candidates[0].Score() > s.nearZero() && !g.Nodes.Items[in.slot].Copy {
		links = fillUp(append(w.kept[:0], g.Anchors(in.slot)...), w.withShortcuts(s, w.prune(s, g.Degree)), g.Degree)
	}
	for i := copy(out, links); i < len(out); i++ {
		out[i] = graph.NoLink
	}
	return nil
}

// Centre moves the entry point of an NSG, whose slots lie below count, to the node nearest the mean.
func (b *Builder) Centre(count int) error {
	view, w := b.view, b.worker(0)
	if !view.Graph.NSG {
		return nil
	}
	sums, mean, n := make([]float64, view.Width()), make([]float32, view.Width()), min(count, centreRows, 1<<22/view.Width())
	taken := 0.0
	for i := range n {
		if slot := uint32(i * count / n); w.isLive(slot) {
			taken++
			for column, x := range view.Values(slot, &w.row) {
				sums[column] += float64(x * view.Factor(slot))
			}
		}
	}
	for column, sum := range sums {
		mean[column] = float32(sum / max(taken, 1))
	}
	target := vectors.Scorer{Table: view.TableBy(simd.L2), Query: simd.Address(mean)}
	if view.Metric == store.Cosine {
		target.Table = view.Table()
	}
	if err := w.walker.Start(view.Graph, count, target, rescueBeam); err != nil {
		return err
	}
	w.walker.Explore(0, rescueBeam)
	for _, candidate := range w.walker.Candidates() {
		if w.isLive(candidate.Slot()) {
			view.Graph.Entry = candidate.Slot()
			break
		}
	}
	return nil
}
