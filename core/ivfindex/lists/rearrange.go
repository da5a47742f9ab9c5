package lists

import (
	"cmp"
	"errors"
	"slices"

	"annpar/core/parallel"
	"annpar/core/simd"
)

// A list is rearranged when this fraction of its entries are holes, or have come since, in two or more new blocks.
// That bounds both the waste and the copies that each change costs.
const untidyDivisor = 5

func isFull(err error) bool { return errors.Is(err, ErrPoolFull) }

// review queues a list if it has become untidy.
func (l *shared) review(list uint32) {
	c := &l.chains[list]
	scattered := c.filling > c.tidyBlocks && c.entries-c.tidyEntries > c.entries/untidyDivisor
	if scattered || c.holes > c.entries/untidyDivisor && (c.holes >= simd.GroupRows/2 || c.live() == 0) {
		l.queue(list)
	}
}

func (l *shared) queue(list uint32) {
	if c := &l.chains[list]; !c.untidy {
		c.untidy, l.untidy = true, append(l.untidy, list)
	}
}

// QueueAll queues every list that a rearrangement would make smaller, the shortest to be taken first.
func (l *Lists) QueueAll() {
	for list, c := range l.chains {
		spare := -c.live()
		for _, b := range c.blocks {
			spare += int(b.capacity)
		}
		if spare >= simd.GroupRows {
			l.queue(uint32(list))
		}
	}
	slices.SortStableFunc(l.untidy, func(a, b uint32) int { return cmp.Compare(l.chains[b].live(), l.chains[a].live()) })
}

// HasUntidy reports whether any list is queued.
func (l *Lists) HasUntidy() bool { return len(l.untidy) > 0 }

// UntidyEntries is how many entries the queued lists have.
func (l *Lists) UntidyEntries() (entries int) {
	for _, list := range l.untidy {
		entries += l.chains[list].live()
	}
	return entries
}

// Rearrange tidies queued lists, as part of the write under way, until it has moved a batch of entries.
// A list that the pool has no room to copy is thinned in its place.
func (l *Lists) Rearrange(version uint64) error {
	for moved := 0; len(l.untidy) > 0 && moved < BatchRows(l.Model.Width); {
		list := l.untidy[len(l.untidy)-1]
		l.untidy, l.chains[list].untidy = l.untidy[:len(l.untidy)-1], false
		if err := l.rearrange(list, 0, version); isFull(err) {
			return l.thin(list, version)
		} else if err != nil {
			return err
		}
		moved += l.chains[list].entries + simd.GroupRows
	}
	return nil
}

// rearrange copies a list's entries to one new block, with room for more. Searches go on in the old blocks until it is shown.
func (l *Lists) rearrange(list uint32, more int, version uint64) error {
	started, c := parallel.Now(), &l.chains[list]
	blocks, err := l.takeBlocks(c.live()+more, true)
	if err != nil {
		return err
	}
	for _, b := range c.blocks {
		l.retired = append(l.retired, retirement{b.Extent, version})
	}
	*c = chain{blocks: blocks, newest: c.newest, untidy: c.untidy}
	for slot := c.newest; slot != None; slot = l.places.Items[slot].next {
		err = cmp.Or(err, l.move(slot, c))
	}
	c.markTidy()
	l.show(list, 0, false)
	err = cmp.Or(err, l.apply(nil, 1))
	l.Rearrangements, l.SlowestRearrangement = l.Rearrangements+1, max(l.SlowestRearrangement, parallel.Now()-started)
	return err
}

// move adds to the change the copy of a slot's entry to a chain that no search has yet.
func (l *Lists) move(slot uint32, to *chain) (err error) {
	if len(l.change.Moves) == BatchRows(l.Model.Width) {
		err = l.apply(nil, 1)
	}
	p := &l.places.Items[slot]
	move := Move{p.Spot, l.advance(to)}
	p.Spot, l.change.Moves = move.To, append(l.change.Moves, move)
	return err
}

// CanReclaim reports whether Reclaim has work, when no search is from before the oldest write.
func (l *Lists) CanReclaim(oldest uint64) bool {
	return len(l.retired) > 0 && l.retired[0].version <= oldest
}

// Reclaim frees the old blocks that no search can be reading.
func (l *Lists) Reclaim(oldest uint64) {
	for l.CanReclaim(oldest) {
		l.backend.Give(l.retired[0].Extent)
		l.retired = l.retired[1:]
	}
	l.Usage = l.backend.Usage()
}
