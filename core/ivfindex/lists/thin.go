package lists

import (
	"cmp"
	"slices"

	"annpar/core/simd"
)

// thin replaces stretches of a list's blocks by fewer, without their holes, as far as
// the pool has room. If it has replaced any, the list is queued again.
func (l *Lists) thin(list uint32, version uint64) error {
	c, groupUnits := &l.chains[list], uint32(l.backend.GroupUnits())
	byGroup := map[uint32][]uint32{}
	for slot := c.newest; slot != None; slot = l.places.Items[slot].next {
		group := l.places.Items[slot].Group
		byGroup[group] = append(byGroup[group], slot)
	}
	for end, start := c.filling, 0; end > 0; end = start {
		var slots []uint32
		room := 0
		for start = end; start > 0 && len(slots) <= l.largestBlock(); start-- {
			b := c.blocks[start-1]
			for group := range b.capacity / simd.GroupRows {
				slots = append(slots, byGroup[b.Start+1+group*groupUnits]...)
			}
			room += int(b.capacity)
		}
		if room-len(slots) < simd.GroupRows {
			continue
		}
		if err := l.replace(list, start, end, slots, version); err == nil {
			l.queue(list)
		} else if !isFull(err) {
			return err
		}
	}
	return nil
}

// replace moves the slots of some blocks, which another follows, to new ones. One link shows them all at once.
func (l *Lists) replace(list uint32, start, end int, slots []uint32, version uint64) error {
	blocks, err := l.takeBlocks(len(slots), true)
	if err != nil {
		return err
	}
	c := &l.chains[list]
	part, link := chain{blocks: blocks}, Word{l.directory.Start, list, c.blocks[end].Start}
	if start > 0 {
		link.Unit, link.Index = c.blocks[start-1].Start, NextWord
	}
	for _, slot := range slots {
		err = cmp.Or(err, l.move(slot, &part))
	}
	for _, b := range slices.Backward(blocks) {
		l.change.Headers = append(l.change.Headers, Word{b.Start, CountWord, b.count}, Word{b.Start, NextWord, link.Value})
		link.Value = b.Start
	}
	l.change.Published = append(l.change.Published, link)
	holes := -len(slots)
	for _, old := range c.blocks[start:end] {
		l.retired, holes = append(l.retired, retirement{old.Extent, version}), holes+int(old.count)
	}
	c.blocks, c.filling = slices.Replace(c.blocks, start, end, blocks...), c.filling+len(blocks)-(end-start)
	c.entries, c.holes = c.entries-holes, c.holes-holes
	return cmp.Or(err, l.apply(nil, 1))
}
