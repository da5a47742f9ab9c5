package graph

import (
	"errors"
	"fmt"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/store"
)

// CheckNodes verifies what the size of the lists follows from.
func (g *Graph) CheckNodes(count int) error {
	for slot := range g.Nodes.Items[:count] {
		if node := &g.Nodes.Items[slot]; int(node.UpperRow) != g.UpperRows(slot) || int(node.Anchored) > g.AnchorRoom() || g.NSG && node.Level > 0 {
			return fmt.Errorf("node %d is impossible", slot)
		}
	}
	return nil
}

// CheckLinks verifies that no walk can leave the graph, and that each node can be reached.
func (g *Graph) CheckLinks(s *store.Store, budget parallel.Budget) error {
	if s.Count == 0 && g.Levels == 0 && g.SeedCount == 0 {
		return nil
	}
	// Once a sweep has passed a node, the node has no link to a condemned one.
	mayLink := func(swept bool, slot uint32) bool {
		return int(slot) < s.Count && (s.Live == s.Count || !s.IsFree(slot) && !(swept && s.IsCondemned(slot)))
	}
	for _, slot := range append([]uint32{g.Entry, g.Root}, g.Seeds()...) {
		if !mayLink(s.Cursor > 0, slot) {
			return fmt.Errorf("walks start at slot %d, which is no node", slot)
		}
	}
	if int(g.Nodes.Items[g.Entry].Level) != g.Levels-1 {
		return errors.New("the entry point is not on the top level")
	}
	var marks arena.Array[uint64]
	defer marks.Release()
	words := simd.Padded(s.Count/64+1, simd.LineBytes)
	if err := marks.Reserve(words * budget.Threads); err != nil {
		return err
	}
	err := budget.For(s.Count, 4096, func(worker, start, end int) error {
		for slot := uint32(start); slot < uint32(end); slot++ {
			swept := int(slot) < s.Cursor && !s.IsCondemned(slot)
			for level := 0; level <= int(g.Nodes.Items[slot].Level) && !s.IsFree(slot); level++ {
				links := g.Links(level, slot)
				sound := len(links) <= g.MaxLinks(level) && (level > 0 || len(links) >= int(g.Nodes.Items[slot].Anchored))
				for _, link := range links {
					if link == slot || !mayLink(swept, link) || level > 0 && int(g.Nodes.Items[link].Level) < level {
						sound = false
					}
				}
				if !sound || repeats(links, marks.Items[worker*words:]) {
					return fmt.Errorf("node %d has impossible links on level %d", slot, level)
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return g.checkAnchors(s, budget.Progress)
}

func (g *Graph) checkAnchors(s *store.Store, progress *parallel.Progress) error {
	var queue arena.Array[uint32]
	var reached arena.Array[bool]
	defer queue.Release()
	defer reached.Release()
	if err := errors.Join(queue.Reserve(s.Count), reached.Reserve(s.Count)); err != nil {
		return err
	}
	tree := append(queue.Items[:0], g.Root)
	reached.Items[g.Root] = true
	for done := 0; done < len(tree); {
		parents := tree[done:min(done+64, len(tree))]
		g.prefetch(parents)
		for _, parent := range parents {
			for _, child := range g.Anchors(parent) {
				if reached.Items[child] {
					return fmt.Errorf("node %d is anchored twice", child)
				}
				reached.Items[child], tree = true, append(tree, child)
			}
		}
		if done += len(parents); progress.Err() != nil {
			return progress.Err()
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
