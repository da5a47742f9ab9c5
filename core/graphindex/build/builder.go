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

// A Builder changes the links of one index. It keeps its scratch memory from one write to the next.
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
			w.view = nil // It is bound again when it is next used.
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

// levelOf draws the top level of a slot from the seed. Each level has fewer nodes than the one below, by the number of its links.
func (b *Builder) levelOf(slot uint32) (level int) {
	if b.view.Graph.NSG {
		return 0
	}
	thinning := uint64(b.view.Graph.MaxLinks(1))
	draw := store.Mix(store.Mix(b.Seed+1) + uint64(slot))
	for draw%thinning == 1 {
		level++
		draw /= thinning
	}
	return level
}

// worker returns that of one thread, bound to the view.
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
// It frees the scratch memory, so Bind must come before the next call of any method.
func (b *Builder) LinkAll(end int) error {
	defer b.Release()
	if b.view.Graph.NSG {
		return b.linkNSG(end)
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
		size := max(SmallBatch, done/batchDivisor)
		batch := drawSorted(slots[done:], size, random)
		done += len(batch)
		if err := b.linkOut(batch, nil, end, beam); err != nil {
			return err
		}
		if err := b.linkIn(batch, b.budget); err != nil {
			return err
		}
	}
	return nil
}

// drawSorted moves a random choice of up to n slots to the front, and returns them in order.
func drawSorted(slots []uint32, n int, random *rand.PCG) []uint32 {
	drawn := slots[:min(n, len(slots))]
	for i := range drawn {
		other := i + int(random.Uint64()%uint64(len(slots)-i))
		slots[i], slots[other] = slots[other], slots[i]
	}
	slices.Sort(drawn)
	return drawn
}
