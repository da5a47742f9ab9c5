package graph

import (
	"sync"
	"sync/atomic"

	"annpar/core/parallel"
)

// blockLinks is about how many links a LazyCopy takes at a time.
const blockLinks = 4096

// A LazyCopy is a copy of a graph as it was at one version. It is filled block by block while
// later writes go on: a writer that is about to change a block copies that first.
type LazyCopy struct {
	from, to   Graph
	count      int         // of the nodes to copy
	blockSlots int         // how many nodes a block has
	blocks     []sync.Once // each is done once its block has been copied, or given up
	abandoned  atomic.Bool
}

// NewLazyCopy starts a copy of the first count nodes. The graph's memory must last until Finish or Abandon has returned.
func NewLazyCopy(g *Graph, count int) (*LazyCopy, error) {
	_, bottomWidth := g.Lists(0)
	c := &LazyCopy{from: *g, to: Graph{Shape: g.Shape}, count: count}
	c.from.LazyCopies = nil
	c.blockSlots = blockLinks/bottomWidth + 1
	c.blocks = make([]sync.Once, count/c.blockSlots+1)
	if err := c.reserve(); err != nil {
		c.Abandon()
		return nil, err
	}
	return c, nil
}

func (c *LazyCopy) reserve() error {
	_, bottomWidth := c.from.Lists(0)
	_, upperWidth := c.from.Lists(1)
	if err := c.to.Nodes.Reserve(c.count); err != nil {
		return err
	}
	if err := c.to.Bottom.Reserve(c.count * bottomWidth); err != nil {
		return err
	}
	return c.to.Upper.Reserve(c.from.UpperRows(c.count) * upperWidth)
}

// Finish copies the remaining blocks, and hands over the copy.
func (c *LazyCopy) Finish(progress *parallel.Progress) (Graph, error) {
	for block := range c.blocks {
		if err := progress.Err(); err != nil {
			return Graph{}, err
		}
		c.fill(block)
	}
	finished := c.to
	c.to = Graph{}
	return finished, nil
}

// Abandon frees the copy, unless Finish has handed that over.
func (c *LazyCopy) Abandon() {
	for block := range c.blocks {
		c.blocks[block].Do(func() {}) // This waits for a writer that is filling the block, and keeps later ones out.
	}
	c.to.Release()
	c.abandoned.Store(true)
}

// IsAbandoned reports whether writers may forget the copy.
func (c *LazyCopy) IsAbandoned() bool { return c.abandoned.Load() }

// fill copies a block, unless that has been done.
func (c *LazyCopy) fill(block int) {
	c.blocks[block].Do(func() {
		start := block * c.blockSlots
		end := min(start+c.blockSlots, c.count)
		_, bottomWidth := c.from.Lists(0)
		_, upperWidth := c.from.Lists(1)
		copyRows(c.to.Nodes.Items, c.from.Nodes.Items, start, end, 1)
		copyRows(c.to.Bottom.Items, c.from.Bottom.Items, start, end, bottomWidth)
		copyRows(c.to.Upper.Items, c.from.Upper.Items, c.from.UpperRows(start), c.from.UpperRows(end), upperWidth)
	})
}

func copyRows[T any](to, from []T, start, end, width int) {
	copy(to[start*width:], from[start*width:end*width])
}

// preserve lets the lazy copies copy a node and its links before those change.
func (g *Graph) preserve(slot uint32) {
	for _, c := range g.LazyCopies {
		if int(slot) < c.count {
			c.fill(int(slot) / c.blockSlots)
		}
	}
}
