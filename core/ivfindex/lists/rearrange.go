package lists

import (
	"cmp"
	"iter"
	"slices"

	"annpar/core/parallel"
	"annpar/core/simd"
)

// Inserts scatter a list over many blocks, and removals leave holes in it. To rearrange it is to copy its live entries
// to one new block. Searches go on in the old blocks, which are retired, and freed once those searches have ended.

// A list is untidy when one in so many of its entries is a hole, or has come since it was tidy, in two or more new blocks.
// That bounds both the waste and the copies that each change costs.
const untidyDivisor = 5

// A retiredBlock is one that searches from before a version may still be reading.
type retiredBlock struct {
	Extent
	version uint64
}

func (s *shared) queueIfUntidy(list uint32) {
	c := &s.chains[list]
	tolerated := c.entries / untidyDivisor
	isScattered := c.filling > c.tidyBlocks && c.entries-c.tidyEntries > tolerated
	mayShrink := c.holes >= simd.GroupRows/2 || c.live() == 0
	isSparse := c.holes > tolerated && mayShrink
	if isScattered || isSparse {
		s.queue(list)
	}
}

func (s *shared) queue(list uint32) {
	if c := &s.chains[list]; !c.untidy {
		c.untidy = true
		s.untidy = append(s.untidy, list)
	}
}

// dequeue takes the list that was queued last.
func (s *shared) dequeue() uint32 {
	last := len(s.untidy) - 1
	list := s.untidy[last]
	s.untidy = s.untidy[:last]
	s.chains[list].untidy = false
	return list
}

// QueueAll queues every list that a rearrangement would make smaller. The shortest will be taken first.
func (l *Lists) QueueAll() {
	for list, c := range l.chains {
		if capacityOf(c.blocks)-c.live() >= simd.GroupRows {
			l.queue(uint32(list))
		}
	}
	longestFirst := func(a, b uint32) int { return cmp.Compare(l.chains[b].live(), l.chains[a].live()) }
	slices.SortStableFunc(l.untidy, longestFirst)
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

// Rearrange tidies queued lists until it has moved a batch of entries. version is the one being written.
// A list that the pool has no room to copy is thinned instead, a few blocks at a time.
func (l *Lists) Rearrange(version uint64) error {
	for moved := 0; l.HasUntidy() && moved < BatchRows(l.Model.Width); {
		list := l.dequeue()
		err := l.rearrange(list, 0, version)
		if isFull(err) {
			return l.thin(list, version)
		}
		if err != nil {
			return err
		}
		moved += l.chains[list].entries + simd.GroupRows // Even an empty list costs something.
	}
	return nil
}

// rearrange copies a list's entries to one new block, which has room for some more.
func (l *Lists) rearrange(list uint32, more int, version uint64) error {
	started := parallel.Now()
	c := &l.chains[list]
	blocks, err := l.takeBlocks(c.live()+more, true)
	if err != nil {
		return err
	}
	l.retire(c.blocks, version)
	*c = chain{blocks: blocks, newest: c.newest, untidy: c.untidy}
	err = l.move(l.slotsIn(list), c)
	c.markTidy()
	if err == nil {
		l.showChain(list)
		err = l.apply()
	}
	l.Rearrangements++
	l.SlowestRearrangement = max(l.SlowestRearrangement, parallel.Now()-started)
	return err
}

// move copies the entries of some slots to a chain that no search has yet. It leaves the last batch in the change.
// If the back end fails, the ledger still follows every entry, so that the lists can be saved and freed.
func (l *Lists) move(slots iter.Seq[uint32], to *chain) (err error) {
	batchRows := BatchRows(l.Model.Width)
	for slot := range slots {
		if len(l.change.Moves) == batchRows {
			err = l.apply()
		}
		n := &l.nodes.Items[slot]
		from := n.Spot
		n.Spot = l.takeSpot(to)
		if err == nil {
			l.change.Moves = append(l.change.Moves, Move{From: from, To: n.Spot})
		}
	}
	return err
}

func (s *shared) retire(blocks []block, version uint64) {
	for _, b := range blocks {
		s.retired = append(s.retired, retiredBlock{b.Extent, version})
	}
}

// CanReclaim reports whether Reclaim has work.
func (l *Lists) CanReclaim(oldest uint64) bool {
	return len(l.retired) > 0 && l.retired[0].version <= oldest
}

// Reclaim frees the retired blocks that no search can be reading. oldest is the oldest version that a search may have.
func (l *Lists) Reclaim(oldest uint64) {
	for l.CanReclaim(oldest) {
		l.backend.Give(l.retired[0].Extent)
		l.retired = l.retired[1:]
	}
	l.Usage = l.backend.Usage()
}
