// Package graph stores the links of a layered proximity graph.
//
// Each node has one list of links on each of its levels. The lists of a level have one width, and are padded with NoLink.
// One writer changes them in place while any number of walks read them.
package graph

import (
	"math"
	"sync/atomic"

	"annpar/core/arena"
	"annpar/core/simd"
)

// NoLink pads link lists. It is above every slot, so a walk passes over it.
const NoLink = math.MaxUint32

// A Node is what the graph knows of a slot besides its links.
type Node struct {
	UpperRow uint32 // its list on level 1; those on higher levels follow
	Level    uint8
	// Anchored is how many of its first links on level 0 are never pruned. These
	// anchors form a tree under the root, which keeps every node reachable.
	Anchored uint8
	// Crowded nodes have neighbours too near, or lie too far out, for codes to rank them.
	Crowded bool
	// A Duplicate lay exactly on another node when it was linked.
	Duplicate bool
}

// MaxSeeds is the most seeds that a graph has.
const MaxSeeds = 64

// A Shape is the scalar part of a Graph.
type Shape struct {
	Degree int    // the most links that a node has on level 0
	NSG    bool   // an NSG: it has one level, and its Entry lies in the middle of the data
	Levels int    // 0 while no node is linked
	Entry  uint32 // a node on the top level
	Root   uint32 // of the tree of anchors
	// Under inner product, walks also start from long vectors that point in diverse directions.
	SeedCount int
	SeedSlots [MaxSeeds]uint32
}

// Seeds are the nodes besides Entry and Root that a search starts from.
func (s *Shape) Seeds() []uint32 { return s.SeedSlots[:s.SeedCount] }

// AnchorRoom is the most nodes that one node anchors.
func (s *Shape) AnchorRoom() int { return min(max(s.Degree/4, 2), 16) }

// A Graph has every node on level 0 and fewer on each level above.
type Graph struct {
	Shape
	Nodes         arena.Array[Node]
	Bottom, Upper arena.Array[uint32] // the lists of level 0, and those of all other levels
	// LazyCopies are the copies under way. The writer sets them before it changes a node.
	LazyCopies []*LazyCopy
}

// Arrays lists the memory held.
func (g *Graph) Arrays() []arena.Shared { return []arena.Shared{&g.Nodes, &g.Bottom, &g.Upper} }

// Release gives up the graph's memory.
func (g *Graph) Release() {
	for _, array := range g.Arrays() {
		array.Release()
	}
}

// Edit returns a node that the writer is about to change.
func (g *Graph) Edit(slot uint32) *Node {
	g.preserve(slot)
	return &g.Nodes.Items[slot]
}

// MaxLinks is the most links a node has on a level.
func (g *Graph) MaxLinks(level int) int {
	if level == 0 {
		return g.Degree
	}
	return g.Degree / 2
}

// Lists returns the memory that holds a level's lists, and the width of one.
func (g *Graph) Lists(level int) (links []uint32, width int) {
	links = g.Bottom.Items
	if level > 0 {
		links = g.Upper.Items
	}
	return links, simd.Padded(g.MaxLinks(level), simd.LinkAlignment)
}

// ListIndex says which of the level's lists is a node's.
func (g *Graph) ListIndex(level int, slot uint32) uint32 {
	if level == 0 {
		return slot
	}
	return g.Nodes.Items[slot].UpperRow + uint32(level) - 1
}

// list is a node's list on a level, with its padding.
func (g *Graph) list(level int, slot uint32) []uint32 {
	links, width := g.Lists(level)
	return links[int(g.ListIndex(level, slot))*width:][:width]
}

// Links are a node's neighbours on a level. Only the writer may call it, since a list may be half changed.
func (g *Graph) Links(level int, slot uint32) []uint32 {
	list := g.list(level, slot)
	n := len(list)
	for n > 0 && list[n-1] == NoLink {
		n--
	}
	return list[:n]
}

// Anchors are the nodes that a node keeps reachable. Only the writer may read them.
func (g *Graph) Anchors(slot uint32) []uint32 { return g.list(0, slot)[:g.Nodes.Items[slot].Anchored] }

// SetLinks replaces a node's neighbours. A walk that reads them meanwhile sees
// a mixture of old and new links, all of them valid.
func (g *Graph) SetLinks(level int, slot uint32, links []uint32) {
	g.preserve(slot)
	list := g.list(level, slot)
	for i, old := range list {
		link := uint32(NoLink)
		if i < len(links) {
			link = links[i]
		}
		if link != old {
			atomic.StoreUint32(&list[i], link)
		}
	}
}

// UpperRows is how many lists the first count nodes have above level 0.
func (g *Graph) UpperRows(count int) int {
	if count == 0 {
		return 0
	}
	last := &g.Nodes.Items[count-1]
	return int(last.UpperRow) + int(last.Level)
}

// Extend makes nodes, as yet without lists, for slots start to end.
func (g *Graph) Extend(start, end int, levelOf func(slot uint32) int) error {
	if err := g.Nodes.Grow(end); err != nil {
		return err
	}
	upperRows := g.UpperRows(start)
	for slot := start; slot < end; slot++ {
		level := levelOf(uint32(slot))
		g.Nodes.Items[slot] = Node{UpperRow: uint32(upperRows), Level: uint8(level)}
		upperRows += level
	}
	_, bottomWidth := g.Lists(0)
	_, upperWidth := g.Lists(1)
	if err := g.Bottom.Grow(end * bottomWidth); err != nil {
		return err
	}
	return g.Upper.Grow(upperRows * upperWidth)
}

// InitLinks is SetLinks for a node that nothing links to yet.
func (g *Graph) InitLinks(level int, slot uint32, links []uint32) {
	g.preserve(slot)
	FillList(g.list(level, slot), links)
}

// FillList copies links to a list, and pads that with NoLink.
func FillList(list, links []uint32) {
	for i := copy(list, links); i < len(list); i++ {
		list[i] = NoLink
	}
}

// Detach moves the graph to memory of its own, so that changes to it reach no search.
func (g *Graph) Detach() error {
	if err := g.Nodes.Detach(); err != nil {
		return err
	}
	if err := g.Bottom.Detach(); err != nil {
		return err
	}
	return g.Upper.Detach()
}
