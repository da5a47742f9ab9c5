package ivfindex

import (
	"time"

	"annpar/core/engine"
	"annpar/core/parallel"
)

// Removed entries and old blocks stay in the pool until no search can be reading them. Later writes then tidy them away.

const (
	// A brief call erases up to so many entries, and moves up to so many values.
	briefErasures = 1 << 17
	briefMoves    = 1 << 24
	// searchPatience is how long a writer who needs the room waits for earlier searches to end.
	searchPatience = 2 * time.Second
)

// tidy erases removed entries, rearranges the lists that are due, and frees the blocks that searches have left.
func (x *Index) tidy(t *engine.Txn) error {
	if x.Lists.Unerased() > briefErasures && t.Budget.Postpones() {
		return nil
	}
	if err := x.erase(t, t.Upkeep.SliceLimit()); err != nil {
		return err
	}
	if x.Lists.UntidyEntries()*t.Base.Width() > briefMoves && t.Budget.Postpones() {
		return nil
	}
	return x.rearrange(t, t.Upkeep.SliceLimit(), func() {})
}

// erase erases up to some batches of entries.
func (x *Index) erase(t *engine.Txn, batches int) error {
	oldest := t.Host.OldestRead()
	for done := 0; done < batches && x.Lists.CanErase(oldest); done++ {
		if err := t.Budget.Err(); err != nil {
			return err
		}
		if err := t.InPlace(func() error { return x.Lists.Erase(oldest, t.NextVersion()) }); err != nil {
			return err
		}
	}
	return nil
}

// rearrange works through the queued lists in up to some batches. It calls pause each time before it frees blocks.
func (x *Index) rearrange(t *engine.Txn, batches int, pause func()) error {
	for done := 0; ; done++ {
		pause()
		x.freeOldBlocks(t)
		if done == batches || !x.Lists.HasUntidy() {
			return nil
		}
		if err := t.Budget.Err(); err != nil {
			return err
		}
		if err := t.InPlace(func() error { return x.Lists.Rearrange(t.NextVersion()) }); err != nil {
			return err
		}
	}
}

func (x *Index) freeOldBlocks(t *engine.Txn) {
	oldest := t.Host.OldestRead()
	if x.Lists.CanReclaim(oldest) {
		engine.Unforked(func() {
			x.Lists.Reclaim(oldest)
			t.Publish()
		})
	}
}

// squeeze frees all of the pool that the lists can spare, within it. It waits so long for earlier searches to end.
func (x *Index) squeeze(t *engine.Txn, patience time.Duration) error {
	start := parallel.Now()
	awaitSearches := func() {
		for t.Host.OldestRead() < t.Base.Version && parallel.Now()-start < patience && t.Budget.Err() == nil {
			time.Sleep(100 * time.Microsecond)
		}
	}
	awaitSearches()
	if err := x.erase(t, engine.Unlimited); err != nil {
		return err
	}
	engine.Unforked(x.Lists.QueueAll)
	return x.rearrange(t, engine.Unlimited, awaitSearches)
}
