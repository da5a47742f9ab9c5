package lists

import (
	"maps"
	"slices"
	"testing"

	"annpar/core/simd"
	"annpar/core/store"
)

// slotsFrom follows the links in the pool from a block, as a search does, and returns the slots that are not erased.
func (f *fixture) slotsFrom(block uint32) (slots []uint32) {
	pool := f.lists.host.pool()
	groupUnits := uint32(f.lists.Model.GroupBytes() / UnitBytes)
	poolUnits := uint32(f.lists.host.memory.Bytes() / UnitBytes)
	for blocks := 0; block != None; blocks++ {
		if blocks > testSlots {
			f.t.Fatal("the blocks form a ring")
		}
		if block >= poolUnits || pool.load(block, CountWord) > testSlots {
			f.t.Fatalf("unit %d is no block", block)
		}
		for row := range pool.load(block, CountWord) {
			group := block + 1 + row/simd.GroupRows*groupUnits
			if slot := pool.load(group, row%simd.GroupRows); slot != None {
				slots = append(slots, slot)
			}
		}
		block = pool.load(block, NextWord)
	}
	return slots
}

// firstBlocks reads the directory.
func (f *fixture) firstBlocks() []uint32 {
	blocks := make([]uint32, len(f.lists.chains))
	for list := range blocks {
		blocks[list] = f.lists.host.pool().load(f.lists.directory.Start, uint32(list))
	}
	return blocks
}

// readPool returns the list of each slot that can be reached from some first blocks.
func (f *fixture) readPool(firstBlocks []uint32) map[uint32]uint32 {
	listOf := map[uint32]uint32{}
	for list, block := range firstBlocks {
		for _, slot := range f.slotsFrom(block) {
			if _, seen := listOf[slot]; seen {
				f.t.Fatalf("slot %d has two entries", slot)
			}
			listOf[slot] = uint32(list)
		}
	}
	return listOf
}

// checkNoLeak verifies that the ledger accounts for every unit that is taken.
func (f *fixture) checkNoLeak() {
	units := f.lists.directory.Units
	for _, c := range f.lists.chains {
		for _, b := range c.blocks {
			units += b.Units
		}
	}
	for _, b := range f.lists.retired {
		units += b.Units
	}
	if used := f.lists.backend.Usage().Used; used != int64(units)*UnitBytes {
		f.t.Fatalf("%d bytes are taken, but the ledger has %d units", used, units)
	}
}

func TestThePoolAgreesWithAMap(t *testing.T) {
	t.Run("with room", func(t *testing.T) { churn(t, Host{}) })
	t.Run("nearly full", func(t *testing.T) { churn(t, Host{Limit: 80 << 10}) })
}

// churn inserts, removes and tidies at random, and compares the pool with a map after each step.
func churn(t *testing.T, device Host) {
	f := newFixture(t, store.L2)
	f.lag = 3
	first := f.add(300, f.draw)
	f.build(device, 4, false)

	want := map[uint32]uint32{}      // the list of each slot that has an entry
	removedAt := map[uint32]uint64{} // for those that are removed and not erased
	erasedAt := map[uint32]uint64{}
	expect := func(slots []uint32) {
		for _, slot := range slots {
			want[slot], _ = nearestCentroid(f.lists.Model, f.vectors[slot])
		}
	}
	expect(first)
	refusals, reuses := 0, 0
	for step := range 500 {
		oldest := f.oldest()
		switch f.random.IntN(3) {
		case 0:
			slots := f.insert(1 + f.random.IntN(80))
			if slots == nil {
				refusals++
				f.lists.QueueAll()
			}
			for _, slot := range slots {
				version, isReused := erasedAt[slot]
				if version > oldest {
					t.Fatalf("step %d: slot %d is reused while a search may have read its entry", step, slot)
				}
				if isReused {
					reuses++
				}
			}
			expect(slots)
		case 1:
			slots := f.pick(f.random.IntN(60))
			f.remove(slots)
			for _, slot := range slots {
				removedAt[slot] = f.store.Version
			}
		case 2:
			f.tidy()
			for slot, version := range removedAt {
				if version <= oldest {
					erasedAt[slot] = f.store.Version
					delete(removedAt, slot)
					delete(want, slot)
				}
			}
		}
		if got := f.readPool(f.firstBlocks()); !maps.Equal(got, want) {
			t.Fatalf("step %d: the pool's %d entries differ from the %d expected", step, len(got), len(want))
		}
		f.checkNoLeak()
		if step%25 == 0 {
			f.must(f.lists.Check(&f.store))
			f.checkSearch(10, 1) // Only a search shows whether the codes have moved with their slots.
		}
	}
	isLimited := device.Limit > 0
	if reuses == 0 || f.lists.Rearrangements == 0 || isLimited != (refusals > 0) {
		t.Errorf("the test has missed a path: %d reuses, %d rearrangements and %d refusals", reuses, f.lists.Rearrangements, refusals)
	}
}

func TestOldBlocksLastUntilTheirSearchesEnd(t *testing.T) {
	f := newFixture(t, store.L2)
	f.add(600, f.draw)
	f.build(Host{}, 4, false)
	f.remove(f.pick(300))
	reading := f.store.Version
	entrances := f.firstBlocks()

	f.tidy()
	if slices.Equal(f.firstBlocks(), entrances) {
		t.Fatal("no list was rearranged")
	}
	want := f.readPool(entrances)
	f.lists.Reclaim(reading)
	f.insert(600)
	if got := f.readPool(entrances); !maps.Equal(got, want) {
		t.Error("an insert has overwritten blocks that a search was reading")
	}

	before := f.lists.Used
	f.lists.Reclaim(f.store.Version)
	if f.lists.Used >= before {
		t.Error("the old blocks were not freed once the search had ended")
	}
}

func TestAFullPoolIsThinned(t *testing.T) {
	f := newFixture(t, store.L2)
	f.add(100, f.draw)
	f.build(Host{Limit: 256 << 10}, 1, false)
	for f.insert(32) != nil {
	}
	full := f.lists.Used
	f.remove(f.pick(f.store.Live / 2))
	f.tidy()
	if f.lists.Rearrangements > 0 {
		t.Fatal("the pool had room for a copy of the whole list")
	}
	f.lists.Reclaim(f.store.Version)
	if f.lists.Used >= full {
		t.Errorf("%d bytes are used after thinning, and %d were before", f.lists.Used, full)
	}
	if got := slices.Sorted(maps.Keys(f.readPool(f.firstBlocks()))); !slices.Equal(got, f.liveSlots()) {
		t.Errorf("the pool's %d entries differ from the %d live slots", len(got), f.store.Live)
	}
	f.checkNoLeak()
	f.must(f.lists.Check(&f.store))
	f.checkSearch(10, 1)
}
