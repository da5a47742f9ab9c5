package build

import "annpar/core/parallel"

// Every insertion, of one row or of millions, goes through these two steps for each batch. In linkOut the new
// nodes choose their links, and read only old ones. In linkIn the old nodes link back, each on one thread.

const (
	// In linkOut each thread takes about so many pieces of a batch, each of up to so many nodes.
	piecesPerThread, maxLinkGrain = 16, 256
	// A smaller batch has too few reverse links to wake a thread for.
	minSharedBatch = SmallBatch / 4
	// A thread takes so many buckets of requests at a time.
	bucketGrain = 4
)

// linkOut gives each node of a batch its own links, to any but the replaced nodes. Walks see the slots below count.
func (b *Builder) linkOut(batch, replaced []uint32, count, beam int) error {
	if err := b.reverse.reserve(len(batch), b.view.Graph.Degree); err != nil {
		return err
	}
	defer b.chargeWastedRows()
	isDraft := beam != b.Beam // an NSG counts its nodes later, when they get their real links
	grain := min(1+len(batch)/(piecesPerThread*b.budget.Threads), maxLinkGrain)
	return b.budget.For(len(batch), grain, func(worker, start, end int) error {
		w := b.worker(worker)
		for i := start; i < end; i++ {
			if err := b.budget.Err(); err != nil {
				return err
			}
			mates := batch[max(i-SmallBatch, 0):i]
			in := insertion{slot: batch[i], mates: mates, replaced: replaced, count: count, beam: beam}
			if err := w.link(in); err != nil {
				return err
			}
		}
		if !isDraft {
			b.budget.Advance(end - start)
		}
		return nil
	})
}

// chargeWastedRows tells the store how much removed nodes have cost the walks, which brings their sweep forward.
func (b *Builder) chargeWastedRows() {
	for _, w := range b.workers {
		if w != nil {
			b.view.Hinder(w.wasted)
			w.wasted = 0
		}
	}
}

// linkIn makes the nodes that a batch links to link back to it, and anchors each new node.
func (b *Builder) linkIn(batch []uint32, budget parallel.Budget) error {
	if len(batch) < minSharedBatch {
		budget.Threads = 1
	}
	g := b.view.Graph
	orphans := b.reverse.chooseParents(g, batch)
	for level := 0; ; level++ {
		b.reverse.collect(b.reverse.requestsOf(g, level, batch))
		if len(b.reverse.filled) == 0 {
			break
		}
		if err := b.grantRequests(level, budget); err != nil {
			return err
		}
	}
	w := b.worker(0)
	for _, o := range orphans {
		w.adopt(o)
	}
	for _, slot := range batch {
		w.offerSeed(slot)
	}
	return nil
}

// grantRequests makes the links on a level whose requests have been collected.
func (b *Builder) grantRequests(level int, budget parallel.Budget) error {
	buckets := b.reverse.filled
	return budget.For(len(buckets), bucketGrain, func(worker, start, end int) error {
		for _, bucket := range buckets[start:end] {
			for target, requests := range b.reverse.byTarget(bucket) {
				b.worker(worker).linkBack(level, target, requests)
			}
		}
		return nil
	})
}
