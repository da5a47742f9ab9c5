package graph

import (
	"errors"
	"fmt"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// A graph that comes from a file may be damaged, and walks read it with no bounds checks. So it is checked first.

// The check of the anchors loads so many nodes at a time, so that their cache misses overlap.
const prefetchedNodes = 64

// CheckNodes verifies the first count nodes, from which the size of the lists follows.
func (g *Graph) CheckNodes(count int) error {
	for slot, node := range g.Nodes.Items[:count] {
		followsLastNode := int(node.UpperRow) == g.UpperRows(slot)
		anchorsFit := int(node.Anchored) <= g.AnchorRoom()
		levelExists := !g.NSG || node.Level == 0
		if !followsLastNode || !anchorsFit || !levelExists {
			return fmt.Errorf("node %d is impossible", slot)
		}
	}
	return nil
}

// CheckLinks verifies that no walk can leave the graph, and that each node can be reached.
func (g *Graph) CheckLinks(s *store.Store, budget parallel.Budget) error {
	isEmpty := s.Count == 0 && g.Levels == 0 && g.SeedCount == 0
	if isEmpty {
		return nil
	}
	if err := g.checkStarts(s); err != nil {
		return err
	}
	if err := g.checkLists(s, budget); err != nil {
		return err
	}
	return g.checkAnchors(s, budget.Progress)
}

// mayLinkTo reports whether a slot is a node. Once a sweep has passed the source of a link, a condemned node does not count.
func mayLinkTo(s *store.Store, slot uint32, isSwept bool) bool {
	if int(slot) >= s.Count {
		return false
	}
	if s.Live == s.Count {
		return true
	}
	return !s.IsFree(slot) && !(isSwept && s.IsCondemned(slot))
}

// checkStarts verifies the nodes at which walks start.
func (g *Graph) checkStarts(s *store.Store) error {
	isSwept := s.Cursor > 0 // a sweep moves the starts first
	for _, slot := range append([]uint32{g.Entry, g.Root}, g.Seeds()...) {
		if !mayLinkTo(s, slot, isSwept) {
			return fmt.Errorf("walks start at slot %d, which is no node", slot)
		}
	}
	if int(g.Nodes.Items[g.Entry].Level) != g.Levels-1 {
		return errors.New("the entry point is not on the top level")
	}
	return nil
}

// checkLists verifies every list of every node.
func (g *Graph) checkLists(s *store.Store, budget parallel.Budget) error {
	var marks arena.Array[uint64] // for each thread, a bit for each slot
	defer marks.Release()
	words := simd.Padded(s.Count/64+1, simd.LineBytes)
	if err := marks.Reserve(words * budget.Threads); err != nil {
		return err
	}
	return budget.For(s.Count, nodesPerPiece, func(worker, start, end int) error {
		ownMarks := marks.Items[worker*words:]
		for slot := uint32(start); slot < uint32(end); slot++ {
			if s.IsFree(slot) {
				continue
			}
			for level := range int(g.Nodes.Items[slot].Level) + 1 {
				if !g.isSoundList(s, level, slot, ownMarks) {
					return fmt.Errorf("node %d has impossible links on level %d", slot, level)
				}
			}
		}
		return nil
	})
}

// isSoundList reports whether a list has a possible length, and leads to other nodes of its level, once each.
func (g *Graph) isSoundList(s *store.Store, level int, slot uint32, marks []uint64) bool {
	links := g.Links(level, slot)
	lacksAnchors := level == 0 && len(links) < int(g.Nodes.Items[slot].Anchored)
	if lacksAnchors || len(links) > g.MaxLinks(level) {
		return false
	}
	isSwept := int(slot) < s.Cursor && !s.IsCondemned(slot)
	for _, link := range links {
		if link == slot || !mayLinkTo(s, link, isSwept) {
			return false
		}
		if level > 0 && int(g.Nodes.Items[link].Level) < level {
			return false
		}
	}
	return !repeats(links, marks)
}

// checkAnchors verifies, breadth first, that the anchors form a tree that holds every node that is not condemned.
func (g *Graph) checkAnchors(s *store.Store, progress *parallel.Progress) error {
	var queue arena.Array[uint32]
	var reached arena.Array[bool]
	defer queue.Release()
	defer reached.Release()
	if err := queue.Reserve(s.Count); err != nil {
		return err
	}
	if err := reached.Reserve(s.Count); err != nil {
		return err
	}
	tree := append(queue.Items[:0], g.Root)
	reached.Items[g.Root] = true
	for done := 0; done < len(tree); {
		parents := tree[done:min(done+prefetchedNodes, len(tree))]
		g.prefetch(parents)
		for _, parent := range parents {
			for _, child := range g.Anchors(parent) {
				if reached.Items[child] {
					return fmt.Errorf("node %d is anchored twice", child)
				}
				reached.Items[child] = true
				tree = append(tree, child)
			}
		}
		done += len(parents)
		if err := progress.Err(); err != nil {
			return err
		}
	}
	for slot, isReached := range reached.Items {
		if !isReached && !s.IsCondemned(uint32(slot)) {
			return fmt.Errorf("node %d is not anchored", slot)
		}
	}
	return nil
}

func (g *Graph) prefetch(slots []uint32) {
	links, width := g.Lists(0)
	simd.Prefetch(links, width, slots)
	simd.Prefetch(g.Nodes.Items, 1, slots)
}

// repeats reports whether a list has a link twice, which a merge cannot sort. It leaves the set of marks empty.
func repeats(links []uint32, marks []uint64) bool {
	var found uint64
	for _, link := range links {
		found |= marks[link/64] >> (link % 64)
		marks[link/64] |= 1 << (link % 64)
	}
	for _, link := range links {
		marks[link/64] = 0
	}
	return found&1 != 0
}
