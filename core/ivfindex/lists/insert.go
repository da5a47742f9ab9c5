package lists

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"annpar/core/parallel"
	"annpar/core/store"
)

// An insert has three steps. Assign finds the list of each vector, Reserve takes the blocks that those
// lists need, and Insert writes the entries. So a full pool refuses the vectors before any is visible.

const (
	// A change has at most so many entries, and about so many values, so that it is over in a few milliseconds.
	maxChangeRows, maxChangeValues = 8192, 1 << 20
	// A back end is given so many slots to assign at a time.
	assignChunk = 1 << 15
)

// BatchRows is the most entries of a width in one change.
func BatchRows(width int) int { return min(1+maxChangeValues/width, maxChangeRows) }

// A Demand is how many entries are coming to each list.
type Demand map[uint32]int

// Assign finds the lists for some slots that no search can see. It writes them to Assignments, and adds them to a demand.
func (l *Lists) Assign(v *store.Vectors, slots []uint32, demand Demand, budget parallel.Budget) error {
	nearest := make([]Key, min(len(slots), assignChunk))
	for chunk := range slices.Chunk(slots, assignChunk) {
		if err := l.backend.Assign(v, chunk, nearest, budget); err != nil {
			return err
		}
		for i, slot := range chunk {
			list := l.Model.listFor(nearest[i])
			l.Assignments.Items[slot] = list
			demand[list]++
			if nearest[i].Score() > l.Model.Reach {
				l.AddedFar++
			}
		}
		l.Added += len(chunk)
		budget.Advance(len(chunk))
	}
	return nil
}

// Reserve takes all the blocks that a demand needs, or none. version is the one being written.
func (l *Lists) Reserve(demand Demand, version uint64) error {
	if err := l.growByCopying(demand, version); err != nil {
		return err
	}
	wanting := slices.Sorted(maps.Keys(demand))
	blocksBefore := make([]int, len(wanting))
	for i, list := range wanting {
		blocksBefore[i] = len(l.chains[list].blocks)
		if err := l.makeRoom(list, demand[list]); err != nil {
			for j, served := range wanting[:i] {
				l.unreserve(served, blocksBefore[j])
			}
			if isFull(err) {
				return l.noRoomFor(demand)
			}
			return err
		}
	}
	return nil
}

// makeRoom makes sure that a list takes some more entries.
func (l *Lists) makeRoom(list uint32, rows int) error {
	c := &l.chains[list]
	lacking := rows - c.room()
	if lacking <= 0 {
		return nil
	}
	if c.entries > 0 { // A list's first block is only as large as it has to be.
		lacking = max(lacking, l.BlockRows)
	}
	blocks, err := l.takeBlocks(lacking, false)
	if err != nil {
		return err
	}
	c.blocks = append(c.blocks, blocks...)
	return nil
}

// unreserve gives back a list's blocks past the first few.
func (l *Lists) unreserve(list uint32, kept int) {
	c := &l.chains[list]
	l.giveBlocks(c.blocks[kept:])
	c.blocks = c.blocks[:kept]
}

// noRoomFor is the error of a full pool. It gives the size of the whole demand, and not of the block that failed.
func (l *Lists) noRoomFor(demand Demand) error {
	units := 0
	for list, rows := range demand {
		if lacking := rows - l.chains[list].room(); lacking > 0 {
			units += l.blockUnits(lacking)
		}
	}
	usage := l.backend.Usage()
	areNew := l.pairs == 0
	if areNew {
		return fmt.Errorf("%w: new lists need about %d bytes, which its %d have no room for; %s",
			ErrPoolFull, usage.Used+int64(units)*UnitBytes, usage.Capacity, usage.remedy())
	}
	return usage.Full(units)
}

// Insert puts up to BatchRows entries, of which only Slot and List are set, into the room reserved for them.
func (l *Lists) Insert(v *store.Vectors, entries []Entry, threads int) error {
	slices.SortFunc(entries, byListAndSlot)
	for rest := entries; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].List == rest[0].List {
			n++
		}
		l.appendTo(rest[0].List, rest[:n])
		rest = rest[n:]
	}
	l.change.Entries = append(l.change.Entries, entries...)
	return l.applyWithEntries(v, threads)
}

func byListAndSlot(a, b Entry) int {
	return cmp.Or(cmp.Compare(a.List, b.List), cmp.Compare(a.Slot, b.Slot))
}

// appendTo gives some entries their spots at the end of a list, and adds to the change what makes those visible.
func (l *Lists) appendTo(list uint32, entries []Entry) {
	c := &l.chains[list]
	wasEmpty := c.entries == 0
	lastKnown := c.filling
	for i := range entries {
		entries[i].Spot = l.takeSpot(c)
		l.enlist(entries[i])
	}
	if wasEmpty {
		l.showChain(list)
		c.markTidy()
	} else {
		l.showGrowth(c, lastKnown)
	}
	l.queueIfUntidy(list)
}

// Fill puts a store's visible slots, which have their Assignments, into empty lists that no search has yet.
// Each list gets one block if the pool allows.
func (l *Lists) Fill(s *store.Store, slots []uint32, budget parallel.Budget) error {
	members, err := l.membersAmong(slots)
	if err != nil {
		return err
	}
	defer members.release()
	if err := l.freeHoles(s); err != nil {
		return err
	}
	demand := Demand{}
	for list := range uint32(len(l.chains)) {
		if size := len(members.of(list)); size > 0 {
			demand[list] = size
		}
	}
	if err := l.Reserve(demand, 0); err != nil {
		return err
	}
	if err := l.insertInBatches(&s.Vectors, members.slots.Items, budget); err != nil {
		return err
	}
	// A list that took several batches looks as if it had grown since its first.
	for list := range l.chains {
		l.chains[list].markTidy()
		l.chains[list].untidy = false
	}
	l.untidy = nil
	return nil
}

func (l *Lists) insertInBatches(v *store.Vectors, slots []uint32, budget parallel.Budget) error {
	var entries []Entry
	for batch := range slices.Chunk(slots, BatchRows(v.Width())) {
		entries = entries[:0]
		for _, slot := range batch {
			entries = append(entries, Entry{Slot: slot, List: l.Assignments.Items[slot]})
		}
		if err := l.Insert(v, entries, budget.Threads); err != nil {
			return err
		}
		if err := budget.Err(); err != nil {
			return err
		}
	}
	return nil
}
