package graph

import (
	"annpar/core/arena"
	"annpar/core/parallel"
)

// A thread takes so many nodes at a time.
const nodesPerPiece = 4096

// Gather fills an empty graph with another's nodes, of which there are count.
// Node order[i] becomes node i. None of them may link to a node that is left out.
func (g *Graph) Gather(from *Graph, count int, order []uint32, budget parallel.Budget) error {
	var numbers arena.Array[uint32] // the new slot of each old one
	defer numbers.Release()
	if err := numbers.Reserve(count); err != nil {
		return err
	}
	for slot, source := range order {
		numbers.Items[source] = uint32(slot)
	}
	renumber := func(slots []uint32) {
		for i, slot := range slots {
			slots[i] = numbers.Items[slot]
		}
	}
	g.Shape = from.Shape
	g.Entry = numbers.Items[from.Entry]
	g.Root = numbers.Items[from.Root]
	renumber(g.Seeds())
	levelOf := func(slot uint32) int { return int(from.Nodes.Items[order[slot]].Level) }
	if err := g.Extend(0, len(order), levelOf); err != nil {
		return err
	}
	return budget.For(len(order), nodesPerPiece, func(_, start, end int) error {
		for slot := uint32(start); slot < uint32(end); slot++ {
			node := from.Nodes.Items[order[slot]]
			node.UpperRow = g.Nodes.Items[slot].UpperRow
			g.Nodes.Items[slot] = node
			for level := range int(node.Level) + 1 {
				g.InitLinks(level, slot, from.Links(level, order[slot]))
				renumber(g.Links(level, slot))
			}
		}
		return nil
	})
}
