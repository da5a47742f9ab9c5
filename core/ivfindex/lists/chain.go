package lists

import (
	"cmp"
	"errors"

	"annpar/core/simd"
)

// A chain is the writer's record of the blocks of one list. Those past the one being filled are reserved, and not linked yet.
type chain struct {
	blocks  []block
	filling int    // the index of the block being filled
	entries int    // how many spots have been used
	holes   int    // how many of those entries have been erased
	newest  uint32 // the slot of its first node, or None
	untidy  bool   // whether it is queued to be rearranged
	// These are the numbers of blocks and entries when it was first filled, or last rearranged.
	tidyBlocks, tidyEntries int
}

// A block is a header and some groups of entries, in adjacent units of the pool.
type block struct {
	Extent
	count, capacity uint32 // in entries
}

func (c *chain) live() int { return c.entries - c.holes }

func (c *chain) markTidy() {
	c.tidyBlocks = c.filling + 1
	c.tidyEntries = c.entries
}

// room is how many more entries the chain takes.
func (c *chain) room() (rows int) {
	for _, b := range c.blocks[c.filling:] {
		rows += int(b.capacity - b.count)
	}
	return rows
}

// capacityOf is how many entries some blocks can hold.
func capacityOf(blocks []block) (rows int) {
	for _, b := range blocks {
		rows += int(b.capacity)
	}
	return rows
}

// groupsFor is how many groups some entries take.
func groupsFor(rows int) int { return simd.Padded(rows, simd.GroupRows) / simd.GroupRows }

// smallestBlockUnits is the size of a block with one group.
func (s *shared) smallestBlockUnits() int { return headerUnits + s.backend.GroupUnits() }

// blockUnits is the size of a block for some entries. It is a multiple of the smallest, so that every gap can be used.
func (s *shared) blockUnits(rows int) int {
	units := headerUnits + groupsFor(rows)*s.backend.GroupUnits()
	return simd.Padded(units, s.smallestBlockUnits())
}

// maxBlockRows is how many entries a block may have, so that the spare part of a pool can always take a copy.
func (s *shared) maxBlockRows() int {
	const blocksInSpare = 4
	poolUnits := cmp.Or(s.backend.Usage().Capacity/UnitBytes, MaxUnits)
	units := int(poolUnits / spareDivisor / blocksInSpare)
	return max(units/s.smallestBlockUnits(), 1) * simd.GroupRows
}

func isFull(err error) bool { return errors.Is(err, ErrPoolFull) }

// takeBlocks takes room for some entries: one block if the pool has such a gap, and else smaller ones.
// If it fails it has taken nothing. mayUseSpare is as in Pool.
func (s *shared) takeBlocks(rows int, mayUseSpare bool) ([]block, error) {
	var blocks []block
	lacking := simd.Padded(rows, simd.GroupRows)
	size := s.maxBlockRows()
	for lacking > 0 {
		size = min(size, lacking)
		taken, err := s.backend.Take(s.blockUnits(size), mayUseSpare)
		switch {
		case err == nil:
			blocks = append(blocks, block{Extent: taken, capacity: uint32(size)})
			lacking -= size
		case isFull(err) && size > simd.GroupRows:
			size = simd.Padded(size/2, simd.GroupRows)
		default:
			s.giveBlocks(blocks)
			return nil, err
		}
	}
	return blocks, nil
}

func (s *shared) giveBlocks(blocks []block) {
	for _, b := range blocks {
		s.backend.Give(b.Extent)
	}
}

// spot is where the block has its entry with some index, if groups are of a size.
func (b *block) spot(row uint32, groupUnits int) Spot {
	group := row / simd.GroupRows
	return Spot{Group: b.Start + headerUnits + group*uint32(groupUnits), Lane: row % simd.GroupRows}
}

// takeSpot takes the next spot of a chain that has room.
func (s *shared) takeSpot(c *chain) Spot {
	b := &c.blocks[c.filling]
	if b.count == b.capacity {
		c.filling++
		b = &c.blocks[c.filling]
	}
	spot := b.spot(b.count, s.backend.GroupUnits())
	b.count++
	c.entries++
	return spot
}

// firstBlockWord is the word of the directory that makes a list begin with the block at a unit.
func (s *shared) firstBlockWord(list, unit uint32) Word {
	return Word{Unit: s.directory.Start, Index: list, Value: unit}
}

// appendHeader appends the words that give a block its count, and the unit of the next block.
func appendHeader(words []Word, b block, next uint32) []Word {
	return append(words, Word{b.Start, CountWord, b.count}, Word{b.Start, NextWord, next})
}

// link adds to the change the headers of some blocks that no search can reach, so that each leads to the next and
// the last to the unit after. It returns the unit where they begin, which is after if there are none.
func (s *shared) link(blocks []block, after uint32) (first uint32) {
	first = after
	for i := len(blocks) - 1; i >= 0; i-- {
		s.change.Headers = appendHeader(s.change.Headers, blocks[i], first)
		first = blocks[i].Start
	}
	return first
}

// showChain adds to the change what makes searches read a list's chain, of which they know no block yet.
func (s *shared) showChain(list uint32) {
	first := uint32(None)
	if c := &s.chains[list]; c.entries > 0 {
		first = s.link(c.blocks[:c.filling+1], None)
	}
	s.change.Published = append(s.change.Published, s.firstBlockWord(list, first))
}

// showGrowth adds to the change what makes searches read a chain's new entries. last is the index of the last block that they know.
func (s *shared) showGrowth(c *chain, last int) {
	next := s.link(c.blocks[last+1:c.filling+1], None)
	s.change.Published = appendHeader(s.change.Published, c.blocks[last], next)
}
