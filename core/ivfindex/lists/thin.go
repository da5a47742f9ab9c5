package lists

import (
	"slices"

	"annpar/core/simd"
)

// A nearly full pool has no room for a copy of a whole list. Such a list is thinned: each stretch of its
// blocks that has holes is replaced by a copy without them, which is small enough for the pool's spare part.

// A stretch is the blocks of a chain from start up to end, and the slots that have entries there.
type stretch struct {
	start, end int
	slots      []uint32
}

// thin replaces as many stretches of a list as the pool has room for, but never the block being filled.
// If it has replaced any, it queues the list again. version is the one being written.
func (l *Lists) thin(list uint32, version uint64) error {
	c := &l.chains[list]
	byGroup := l.slotsByGroup(list)
	// It goes backwards, so that a replacement leaves the indexes of the blocks still to come as they are.
	for end := c.filling; end > 0; {
		part := l.stretchBefore(c, end, byGroup)
		end = part.start
		unused := capacityOf(c.blocks[part.start:part.end]) - len(part.slots)
		if unused < simd.GroupRows {
			continue
		}
		err := l.replace(list, part, version)
		if isFull(err) {
			continue
		}
		if err != nil {
			return err
		}
		l.queue(list)
	}
	return nil
}

// slotsByGroup has the slots of a list under the first unit of their group.
func (l *Lists) slotsByGroup(list uint32) map[uint32][]uint32 {
	byGroup := map[uint32][]uint32{}
	for slot := range l.slotsIn(list) {
		group := l.nodes.Items[slot].Group
		byGroup[group] = append(byGroup[group], slot)
	}
	return byGroup
}

// stretchBefore goes back from a block until it has more entries than the largest block holds, or the chain begins.
func (l *Lists) stretchBefore(c *chain, end int, byGroup map[uint32][]uint32) stretch {
	part := stretch{start: end, end: end}
	for part.start > 0 && len(part.slots) <= l.maxBlockRows() {
		part.start--
		b := &c.blocks[part.start]
		for row := uint32(0); row < b.capacity; row += simd.GroupRows {
			group := b.spot(row, l.backend.GroupUnits()).Group
			part.slots = append(part.slots, byGroup[group]...)
		}
	}
	return part
}

// replace moves the entries of a stretch, which another block follows, to new blocks. One link shows them all at once.
func (l *Lists) replace(list uint32, part stretch, version uint64) error {
	blocks, err := l.takeBlocks(len(part.slots), true)
	if err != nil {
		return err
	}
	c := &l.chains[list]
	old := c.blocks[part.start:part.end]
	after := c.blocks[part.end].Start
	l.retire(old, version)

	dropped := -len(part.slots) // the holes in the old blocks
	for _, b := range old {
		dropped += int(b.count)
	}
	c.entries -= dropped
	c.holes -= dropped
	c.filling += len(blocks) - len(old)

	err = l.move(slices.Values(part.slots), &chain{blocks: blocks})
	c.blocks = slices.Replace(c.blocks, part.start, part.end, blocks...)
	if err != nil {
		return err
	}

	first := l.link(blocks, after)
	entrance := l.firstBlockWord(list, first)
	if part.start > 0 {
		entrance = Word{Unit: c.blocks[part.start-1].Start, Index: NextWord, Value: first}
	}
	l.change.Published = append(l.change.Published, entrance)
	return l.apply()
}
