package lists

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"annpar/core/arena"
	"annpar/core/parallel"
	"annpar/core/store"
)

// BatchRows is the most entries of a width in one change, which is then over in a few milliseconds.
func BatchRows(width int) int { return min(1+(1<<20)/width, 8192) }

// A Demand is how many entries are coming to each list.
type Demand map[uint32]int

// A back end is given so many slots to assign at a time.
const assignChunk = 1 << 15

// Assign finds the lists for some slots that no search can see, and writes them to Of.
func (l *Lists) Assign(v *store.Vectors, slots []uint32, demand Demand, budget parallel.Budget) error {
	nearest := make([]Key, min(len(slots), assignChunk))
	for slots := range slices.Chunk(slots, assignChunk) {
		if err := l.backend.Assign(v, slots, nearest, budget); err != nil {
			return err
		}
		for i, slot := range slots {
			list := l.Model.ListOf(nearest[i])
			l.Assignments.Items[slot] = list
			if demand[list]++; nearest[i].Score() > l.Model.Reach {
				l.AddedFar++
			}
		}
		l.Added += len(slots)
		budget.Advance(len(slots))
	}
	return nil
}

// Reserve takes the blocks that a demand needs, or none. write is the one under way.
func (l *Lists) Reserve(demand Demand, version uint64) error {
	lists := slices.Sorted(maps.Keys(demand))
	had := make([]int, len(lists))
	for i, list := range lists {
		c := &l.chains[list]
		had[i] = len(c.blocks)
		lacking := demand[list] - c.room()
		if lacking <= 0 {
			continue
		}
		if growsByCopying(l.backend) && c.entries > 0 {
			if err := l.rearrange(list, max(demand[list], l.BlockRows), version); err != nil {
				return err
			}
			continue
		}
		if c.entries > 0 {
			lacking = max(lacking, l.BlockRows)
		}
		blocks, err := l.takeBlocks(lacking, false)
		if err != nil {
			for j, list := range lists[:i] {
				c := &l.chains[list]
				l.giveBlocks(c.blocks[had[j]:])
				c.blocks = c.blocks[:had[j]]
			}
			return l.explain(err, demand)
		}
		c.blocks = append(c.blocks, blocks...)
	}
	return nil
}

// explain turns the failure to take one block into that of a whole demand.
func (l *Lists) explain(err error, demand Demand) error {
	if usage, units := l.backend.Usage(), 0; isFull(err) {
		for list, rows := range demand {
			if lacking := rows - l.chains[list].room(); lacking > 0 {
				units += l.blockUnits(lacking)
			}
		}
		if l.pairs == 0 {
			return fmt.Errorf("%w: new lists need about %d bytes, which its %d have no room for; %s",
				ErrPoolFull, usage.Used+int64(units)*UnitBytes, usage.Capacity, usage.remedy())
		}
		return usage.Full(units)
	}
	return err
}

// Insert puts up to BatchRows entries, of which only Slot and List are set, into the room reserved for them.
func (l *Lists) Insert(v *store.Vectors, entries []Entry, threads int) error {
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.List, b.List), cmp.Compare(a.Slot, b.Slot)) })
	for i := 0; i < len(entries); {
		list := entries[i].List
		c := &l.chains[list]
		from, known := c.filling, c.entries > 0
		for ; i < len(entries) && entries[i].List == list; i++ {
			entries[i].Spot = l.advance(c)
			l.enlist(entries[i])
		}
		if l.show(list, from, known); !known {
			c.markTidy()
		}
		l.review(list)
	}
	l.change.Entries = append(l.change.Entries, entries...)
	return l.apply(v, threads)
}

// Fill puts a store's visible slots, whose lists are in Of, into empty lists that no search has yet. Each list gets one block.
func (l *Lists) Fill(s *store.Store, slots []uint32, budget parallel.Budget) error {
	v := &s.Vectors
	var order arena.Array[uint32]
	defer order.Release()
	if err := cmp.Or(order.Reserve(len(slots)), l.freeUnlisted(s)); err != nil {
		return err
	}
	ends, demand := make([]int, len(l.chains)), Demand{}
	sortByList(slots, func(i int) uint32 { return l.Assignments.Items[slots[i]] }, ends, order.Items)
	for list := range ends {
		if size := len(run(order.Items, ends, list)); size > 0 {
			demand[uint32(list)] = size
		}
	}
	if err := l.Reserve(demand, 0); err != nil {
		return err
	}
	var entries []Entry
	for slots := range slices.Chunk(order.Items, BatchRows(v.Width())) {
		entries = entries[:0]
		for _, slot := range slots {
			entries = append(entries, Entry{Slot: slot, List: l.Assignments.Items[slot]})
		}
		if err := cmp.Or(l.Insert(v, entries, budget.Threads), budget.Err()); err != nil {
			return err
		}
	}
	for list := range l.chains {
		l.chains[list].markTidy()
		l.chains[list].untidy = false
	}
	l.untidy = nil
	return nil
}

// sortByList is a counting sort of slots into sorted. It writes where each list's run ends.
func sortByList(slots []uint32, listOf func(i int) uint32, ends []int, sorted []uint32) {
	clear(ends)
	for i := range slots {
		ends[listOf(i)]++
	}
	start := 0
	for list, size := range ends {
		ends[list], start = start, start+size
	}
	for i, slot := range slots {
		end := &ends[listOf(i)]
		sorted[*end] = slot
		*end++
	}
}

// run is one list's part of what sortByList made.
func run(sorted []uint32, ends []int, list int) []uint32 {
	if list == 0 {
		return sorted[:ends[0]]
	}
	return sorted[ends[list-1]:ends[list]]
}
