package lists

import (
	"cmp"

	"annpar/core/simd"
	"annpar/core/store"
)

// A chain is the blocks of one list. Those past the one being filled are reserved, and not linked yet.
type chain struct {
	blocks         []block
	filling        int    // the place in blocks of the one being filled
	entries, holes int    // holes are the entries that were erased
	newest         uint32 // the slot where its places start
	untidy         bool
	// These are as of when it was first filled, or last rearranged.
	tidyBlocks, tidyEntries int
}

type block struct {
	Extent
	count, capacity uint32
}

func (c *chain) live() int { return c.entries - c.holes }

func (c *chain) markTidy() { c.tidyBlocks, c.tidyEntries = c.filling+1, c.entries }

// room is how many more entries the chain takes.
func (c *chain) room() (rows int) {
	for _, b := range c.blocks[c.filling:] {
		rows += int(b.capacity - b.count)
	}
	return rows
}

// blockUnits is the size of a block for some entries. It is a multiple of the smallest, so that every gap can be used.
func (l *shared) blockUnits(rows int) int {
	group := l.backend.GroupUnits()
	return simd.Padded(1+simd.Padded(rows, simd.GroupRows)/simd.GroupRows*group, 1+group)
}

// largestBlock is how many entries a block may have, so that the spare part of a pool can always take a copy.
func (l *shared) largestBlock() int {
	units := cmp.Or(l.backend.Usage().Capacity/UnitBytes, MaxUnits) / spareDivisor / 4
	return max(int(units)/(1+l.backend.GroupUnits()), 1) * simd.GroupRows
}

// takeBlocks takes room for some entries: one block if the pool has such a gap, and else smaller ones.
func (l *shared) takeBlocks(rows int, returnsAsMuch bool) (blocks []block, err error) {
	rows = simd.Padded(rows, simd.GroupRows)
	for size := l.largestBlock(); rows > 0; {
		size = min(size, rows)
		taken, err := l.backend.Take(l.blockUnits(size), returnsAsMuch)
		switch {
		case err == nil:
			blocks, rows = append(blocks, block{Extent: taken, capacity: uint32(size)}), rows-size
		case isFull(err) && size > simd.GroupRows:
			size = simd.Padded(size/2, simd.GroupRows)
		default:
			l.giveBlocks(blocks)
			return nil, err
		}
	}
	return blocks, nil
}

func (l *shared) giveBlocks(blocks []block) {
	for _, b := range blocks {
		l.backend.Give(b.Extent)
	}
}

// advance takes the next spot of a chain that has room.
func (l *shared) advance(c *chain) Spot {
	if b := c.blocks[c.filling]; b.count == b.capacity {
		c.filling++
	}
	b := &c.blocks[c.filling]
	row := b.count
	b.count, c.entries = row+1, c.entries+1
	return Spot{b.Start + 1 + row/simd.GroupRows*uint32(l.backend.GroupUnits()), row % simd.GroupRows}
}

// show adds to the change what makes a list's new entries reachable. They began in the
// block at a place in its chain, which searches may know already, or else with a new chain.
func (l *shared) show(list uint32, from int, known bool) {
	c, change := &l.chains[list], &l.change
	next := uint32(None)
	for i := c.filling; i >= from && c.entries > 0; i-- {
		b, words := c.blocks[i], &change.Headers
		if i == from && known {
			words = &change.Published
		}
		*words = append(*words, Word{b.Start, CountWord, b.count}, Word{b.Start, NextWord, next})
		next = b.Start
	}
	if !known {
		change.Published = append(change.Published, Word{l.directory.Start, list, next})
	}
}

// enlist records where a slot's entry is.
func (l *Lists) enlist(e Entry) {
	c, places := &l.chains[e.List], l.places.Items
	if c.newest != None {
		places[c.newest].previous = e.Slot
	}
	places[e.Slot], c.newest = place{e.Spot, None, c.newest}, e.Slot
	l.Assignments.Items[e.Slot] = e.List
	l.pairs += 2 * float64(c.live()-1)
}

// delist forgets a slot's entry.
func (l *Lists) delist(slot uint32) {
	c, places := &l.chains[l.Assignments.Items[slot]], l.places.Items
	p := places[slot]
	if p.previous == None {
		c.newest = p.next
	} else {
		places[p.previous].next = p.next
	}
	if p.next != None {
		places[p.next].previous = p.previous
	}
	c.holes++
	l.pairs -= 2 * float64(c.live())
}

// apply hands the change to the back end, and starts a new one.
func (l *Lists) apply(v *store.Vectors, threads int) error {
	defer l.change.reset()
	l.Usage = l.backend.Usage()
	return l.backend.Apply(&l.change, v, threads)
}
