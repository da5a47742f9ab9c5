// Package hnsw links new vectors into the graph. It works in batches: each new
// node searches the graph as it stood before its batch, and then the reverse
// links are applied, grouped by target. That needs no locks, and gives the same
// graph on any number of threads.
package hnsw

import (
	"math/rand/v2"
	"slices"

	"annpar/core/arena"
	"annpar/core/search"
	"annpar/core/store"
	"annpar/core/team"
)

const (
	// Nodes cannot find others of their batch by walking. In a batch this small
	// they are compared directly, and in a larger one so are the nearest in slot order.
	smallBatch = 64
	// A large batch is this fraction of what the same call has linked before it.
	batchDivisor = 32
)

// Settings are fixed for the life of an index.
type Settings struct {
	Beam int // ef_construction
	Seed uint64
}

// A Builder links the slots of one add.
type Builder struct {
	Settings
	view    *search.View
	budget  team.Budget
	workers []*worker
	reverse reverseLinks
}

// NewBuilder makes nodes for the slots from view.Count to end, whose vectors and codes are in place.
func NewBuilder(view *search.View, end int, settings Settings, budget team.Budget) (*Builder, error) {
	b := &Builder{Settings: settings, view: view, budget: budget, workers: make([]*worker, budget.Threads)}
	return b, view.Graph.Extend(view.Count, end, b.levelOf)
}

// Release frees the builder's scratch memory.
func (b *Builder) Release() {
	for _, w := range b.workers {
		if w != nil {
			w.walker.Release()
		}
	}
	b.reverse.release()
}

// levelOf thins the levels geometrically, by the number of links that they have.
func (b *Builder) levelOf(slot uint32) (level int) {
	thinning := uint64(b.view.Graph.MaxLinks(1))
	for draw := store.Mix(store.Mix(b.Seed+1) + uint64(slot)); draw%thinning == 1; draw /= thinning {
		level++
	}
	return level
}

func (b *Builder) worker(index int) *worker {
	if b.workers[index] == nil {
		b.workers[index] = newWorker(b.view, b.Beam)
	}
	return b.workers[index]
}

// LinkInOrder links the slots from view.Count to end into a graph that searches
// may be walking. It calls publish with the new count once a batch has its own
// links and before anything links to it. It can be cancelled between batches.
func (b *Builder) LinkInOrder(end int, publish func(count int)) error {
	batch, steady := make([]uint32, 0, smallBatch), team.Budget{Threads: b.budget.Threads}
	for start := b.view.Count; start < end; start += len(batch) {
		batch = batch[:min(smallBatch, end-start)]
		for i := range batch {
			batch[i] = uint32(start + i)
		}
		if err := b.linkForward(batch, start); err != nil {
			return err
		}
		publish(start + len(batch))
		if err := b.linkBack(batch, steady); err != nil {
			return err
		}
	}
	return nil
}

// LinkShuffled links the slots from view.Count to end into a detached graph,
// which is of no use after an error. Each batch is a random draw, so that it is
// spread thinly whatever the order of the input, and runs in slot order, so that
// one walk finds the last one's rows in the cache.
func (b *Builder) LinkShuffled(end int) error {
	var order arena.Array[uint32]
	defer order.Release()
	if err := order.Scratch(end - b.view.Count); err != nil {
		return err
	}
	slots := order.Items
	for i := range slots {
		slots[i] = uint32(b.view.Count + i)
	}
	random := rand.NewPCG(b.Seed, uint64(end))
	for done := 0; done < len(slots); {
		batch := slots[done:min(done+max(smallBatch, done/batchDivisor), len(slots))]
		for range batch {
			other := done + int(random.Uint64()%uint64(len(slots)-done))
			slots[done], slots[other] = slots[other], slots[done]
			done++
		}
		slices.Sort(batch)
		if err := b.linkForward(batch, end); err != nil {
			return err
		}
		if err := b.linkBack(batch, b.budget); err != nil {
			return err
		}
	}
	return nil
}

// linkForward gives each node of a batch its own links. Walks see the slots below count.
func (b *Builder) linkForward(batch []uint32, count int) error {
	g := &b.view.Graph
	if err := b.reverse.reserve(len(batch), g.Degree); err != nil {
		return err
	}
	grain := min(1+len(batch)/(16*b.budget.Threads), 256)
	err := b.budget.For(len(batch), grain, func(worker, start, end int) error {
		w := b.worker(worker)
		for i := start; i < end; i++ {
			if err := b.budget.Err(); err != nil {
				return err
			}
			if err := w.link(batch[i], batch[max(i-smallBatch, 0):i], count, b.Beam); err != nil {
				return err
			}
		}
		b.budget.Advance(end - start)
		return nil
	})
	if err == nil {
		b.reverse.chooseAnchors(g, batch)
	}
	return err
}

// linkBack makes the nodes that a batch links to link to it in turn.
func (b *Builder) linkBack(batch []uint32, budget team.Budget) error {
	if len(batch) < smallBatch/4 { // too little to wake a thread for
		budget.Threads = 1
	}
	for level := 0; b.reverse.collect(&b.view.Graph, level, batch); level++ {
		err := budget.For(bucketCount, 4, func(worker, start, end int) error {
			for bucket := start; bucket < end; bucket++ {
				for target, requests := range b.reverse.byTarget(bucket) {
					b.worker(worker).linkBack(level, target, requests)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
