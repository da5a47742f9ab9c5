package graph

import (
	"errors"
	"sync"

	"annpar/core/team"
)

// blockLinks is about how many links a replica copies at a time.
const blockLinks = 4096

// A Replica is a copy of a graph as it was at one write. It is filled block by block while
// later writes go on: a writer that is about to change a block copies that first.
type Replica struct {
	from, to   Graph
	count      int
	blockSlots int
	blocks     []sync.Once
}

// NewReplica starts a copy of the first count nodes. The graph's memory must last until Finish or Abandon has returned.
func NewReplica(g *Graph, count int) (*Replica, error) {
	_, bottomWidth := g.Lists(0)
	_, upperWidth := g.Lists(1)
	r := &Replica{from: *g, to: Graph{Shape: g.Shape}, count: count}
	r.from.Replicas = nil
	r.blockSlots = blockLinks/bottomWidth + 1
	r.blocks = make([]sync.Once, count/r.blockSlots+1)
	err := errors.Join(
		r.to.Nodes.Scratch(count),
		r.to.Bottom.Scratch(count*bottomWidth),
		r.to.Upper.Scratch(g.UpperRows(count)*upperWidth),
	)
	if err != nil {
		r.Abandon()
		return nil, err
	}
	return r, nil
}

// Finish copies the remaining blocks, and hands over the copy.
func (r *Replica) Finish(progress *team.Progress) (Graph, error) {
	for block := range r.blocks {
		if err := progress.Err(); err != nil {
			return Graph{}, err
		}
		r.fill(block)
	}
	finished := r.to
	r.to = Graph{}
	return finished, nil
}

// Abandon frees the copy, unless Finish has handed that over.
func (r *Replica) Abandon() {
	for block := range r.blocks {
		r.blocks[block].Do(func() {})
	}
	r.to.Release()
}

func (r *Replica) fill(block int) {
	r.blocks[block].Do(func() {
		start := block * r.blockSlots
		end := min(start+r.blockSlots, r.count)
		_, bottomWidth := r.from.Lists(0)
		_, upperWidth := r.from.Lists(1)
		copyRows(r.to.Nodes.Items, r.from.Nodes.Items, start, end, 1)
		copyRows(r.to.Bottom.Items, r.from.Bottom.Items, start, end, bottomWidth)
		copyRows(r.to.Upper.Items, r.from.Upper.Items, r.from.UpperRows(start), r.from.UpperRows(end), upperWidth)
	})
}

func copyRows[T any](to, from []T, start, end, width int) {
	copy(to[start*width:], from[start*width:end*width])
}

// preserve lets the replicas copy a node and its links before those change.
func (g *Graph) preserve(slot uint32) {
	for _, r := range g.Replicas {
		if int(slot) < r.count {
			r.fill(int(slot) / r.blockSlots)
		}
	}
}
