package walk

import (
	"annpar/core/graphindex/graph"
	"annpar/core/simd"
)

// Owners split the expansion of a candidate in two. Its own owner gathers its links and sorts them into
// mailboxes, and their owners score them. A mailbox holds the number of its links, and then the links.

// gatherLinks appends the links of the picks to w.gathered, unless they are visited, and marks them.
// For a slot of another owner, the mark says that it has been sent. It overwrites picks.
func (w *Walker) gatherLinks(picks []uint32) error {
	links, width := w.graph.Lists(w.level)
	lists := w.listsOf(picks)
	kept := len(w.gathered)
	if err := w.gatheredMemory.Regrow(kept, kept+len(lists)*width+simd.LinkAlignment); err != nil {
		return err
	}
	found := w.visited.Gather(links, width, lists, w.gatheredMemory.Items[kept:])
	w.gathered = w.gatheredMemory.Items[:kept+found]
	return nil
}

// sortByOwner puts links into the mailboxes of some owners, until one is full. It returns how many it has taken.
func sortByOwner(links, boxes []uint32, owners int) (taken int) {
	size := len(boxes) / owners
	var counts [MaxWorkers]int
	for _, slot := range links {
		to := ownerOf(slot, owners)
		place := counts[to] + 1
		if place == size {
			break
		}
		boxes[to*size+place] = slot
		counts[to] = place
		taken++
	}
	for to, count := range counts[:owners] {
		boxes[to*size] = uint32(count)
	}
	return taken
}

// sortForTwo is sortByOwner for two owners, whose counts change too often to be kept in memory.
// It writes each link to both mailboxes, and the next overwrites it in the wrong one.
func sortForTwo(links, first, second []uint32) (taken int) {
	links = links[:min(len(links), len(first)-1)]
	inSecond := 0
	for i, slot := range links {
		first[1+i-inSecond] = slot
		second[1+inSecond] = slot
		inSecond += ownerOf(slot, 2)
	}
	first[0] = uint32(len(links) - inSecond)
	second[0] = uint32(inSecond)
	return len(links)
}

// scoreLinks scores the unvisited among some links, which have room to be padded to a whole list.
func (w *Walker) scoreLinks(links []uint32) {
	if len(links) == 0 {
		return
	}
	w.work.Links += len(links)
	for len(links)%simd.LinkAlignment != 0 {
		links = append(links, graph.NoLink)
	}
	room := w.roomOnTrail(len(links))
	found := w.visited.Gather(links, len(links), onlyList, room)
	w.scoreFresh(found)
}

// onlyList makes Gather take all its links as one list.
var onlyList = []uint32{0}

// scoreVisited scores slots that are marked already.
func (w *Walker) scoreVisited(slots []uint32) {
	if len(slots) > 0 {
		copy(w.roomOnTrail(len(slots)), slots)
		w.scoreFresh(len(slots))
	}
}
