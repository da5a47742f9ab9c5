// Package build links new vectors into the graph, and unlinks removed ones. It
// works in batches: each new node searches the graph as it stood before its
// batch, and then the reverse links are applied, grouped by target. That needs
// no locks, and gives the same graph on any number of threads.
package build

import (
	"math/rand/v2"
	"slices"

	"annpar/core/arena"
	"annpar/core/graphindex/graph"
	"annpar/core/parallel"
	"annpar/core/store"
	"annpar/core/vectors"
)

const (
	// Nodes cannot find others of their batch by walking. In a SmallBatch they
	// are compared directly, and in a larger one so are the nearest in slot order.
	SmallBatch = 64
	// A large batch is this fraction of what the same call has linked before it.
	batchDivisor = 32
)

// Settings are fixed for the life of an index.
type Settings struct {
	Beam int // ef_construction
	Seed uint64
}

// A Builder changes the links of one index. It keeps its scratch memory from write to write.
type Builder struct {
	Settings
	view    *linkedView
	budget  parallel.Budget
	workers []*worker
	reverse reverseLinks
}

// A linkedView is some vectors, and the graph over them.
type linkedView struct {
	*vectors.View
	Graph *graph.Graph
}

// Bind readies the builder to change a graph, over a view whose vectors and codes are in place.
func (b *Builder) Bind(view *vectors.View, g *graph.Graph, budget parallel.Budget) {
	b.view = &linkedView{view, g}
	b.budget = budget
	for len(b.workers) < budget.Threads {
		b.workers = append(b.workers, nil)
	}
	for _, w := range b.workers {
		if w != nil {
			w.view = nil
		}
	}
}

// Release frees the builder's scratch memory.
func (b *Builder) Release() {
	for _, w := range b.workers {
		if w != nil {
			w.walker.Release()
		}
	}
	b.workers = nil
	b.reverse.release()
}

// levelOf thins the levels geometrically, by the number of links that they have.
func (b *Builder) levelOf(slot uint32) (level int) {
	if b.view.Graph.NSG {
		return 0
	}
	thinning := uint64(b.view.Graph.MaxLinks(1))
	for draw := store.Mix(store.Mix(b.Seed+1) + uint64(slot)); draw%thinning == 1; draw /= thinning {
		level++
	}
	return level
}

func (b *Builder) worker(index int) *worker {
	if b.workers[index] == nil {
		b.workers[index] = newWorker(b.view.Graph.Degree, b.Beam)
	}
	w := b.workers[index]
	if w.view == nil {
		w.bind(b.view)
	}
	return w
}

// LinkOut gives a small, sorted batch its own links, to any node but those that
// it replaces. Nothing that a search reads is changed until LinkIn.
func (b *Builder) LinkOut(batch, replaced []uint32) error {
	end := max(b.view.Count, int(batch[len(batch)-1])+1)
	if err := b.view.Graph.Extend(b.view.Count, end, b.levelOf); err != nil {
		return err
	}
	return b.linkOut(batch, replaced, b.view.Count, b.Beam)
}

// LinkIn makes the nodes that the batch links to link to it in turn. It cannot be cancelled.
func (b *Builder) LinkIn(batch []uint32) error {
	return b.linkIn(batch, b.budget.Uncancellable())
}

// LinkAll links the slots from view.Count to end into a detached graph, which is of no use after an error.
func (b *Builder) LinkAll(end int) error {
	defer b.Release()
	if b.view.Graph.NSG {
		return b.spreadOut(end)
	}
	return b.linkShuffled(end, b.Beam)
}

// linkShuffled inserts slots in batches. Each is a random draw, so that it is
// spread thinly whatever the order of the input, and runs in slot order, so that
// one walk finds the last one's rows in the cache.
func (b *Builder) linkShuffled(end, beam int) error {
	var order arena.Array[uint32]
	defer order.Release()
	if err := b.view.Graph.Extend(b.view.Count, end, b.levelOf); err != nil {
		return err
	}
	if err := order.Reserve(end - b.view.Count); err != nil {
		return err
	}
	slots := order.Items
	for i := range slots {
		slots[i] = uint32(b.view.Count + i)
	}
	random := rand.NewPCG(b.Seed, uint64(end))
	for done := 0; done < len(slots); {
		batch := slots[done:min(done+max(SmallBatch, done/batchDivisor), len(slots))]
		for range batch {
			other := done + int(random.Uint64()%uint64(len(slots)-done))
			slots[done], slots[other] = slots[other], slots[done]
			done++
		}
		slices.Sort(batch)
		if err := b.linkOut(batch, nil, end, beam); err != nil {
			return err
		}
		if err := b.linkIn(batch, b.budget); err != nil {
			return err
		}
	}
	return nil
}

// linkOut gives each node of a batch its own links. Walks see the slots below count.
func (b *Builder) linkOut(batch, replaced []uint32, count, beam int) error {
	if err := b.reverse.reserve(len(batch), b.view.Graph.Degree); err != nil {
		return err
	}
	grain := min(1+len(batch)/(16*b.budget.Threads), 256)
	defer func() {
		for _, w := range b.workers {
			if w != nil {
				b.view.Hinder(w.wasted)
				w.wasted = 0
			}
		}
	}()
	return b.budget.For(len(batch), grain, func(worker, start, end int) error {
		w := b.worker(worker)
		for i := start; i < end; i++ {
			if err := b.budget.Err(); err != nil {
				return err
			}
			if err := w.link(insertion{batch[i], batch[max(i-SmallBatch, 0):i], replaced, count, beam}); err != nil {
				return err
			}
		}
		if beam == b.Beam { // else this is only a draft
			b.budget.Advance(end - start)
		}
		return nil
	})
}

func (b *Builder) linkIn(batch []uint32, budget parallel.Budget) error {
	if len(batch) < SmallBatch/4 { // too little to wake a thread for
		budget.Threads = 1
	}
	orphans := b.reverse.chooseAnchors(b.view.Graph, batch)
	for level, more := 0, true; more; level++ {
		var err error
		if more, err = b.grant(level, b.reverse.of(b.view.Graph, level, batch), budget); err != nil {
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

// grant makes the links that are requested on a level, and reports whether there were any.
func (b *Builder) grant(level int, requests requestSource, budget parallel.Budget) (bool, error) {
	b.reverse.collect(requests)
	buckets := b.reverse.filled
	return len(buckets) > 0, budget.For(len(buckets), 4, func(worker, start, end int) error {
		for _, bucket := range buckets[start:end] {
			for target, requests := range b.reverse.byTarget(bucket) {
				b.worker(worker).linkBack(level, target, requests)
			}
		}
		return nil
	})
}
