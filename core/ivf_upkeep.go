package core

import (
	"errors"
	"math"
	"time"

	"annpar/core/ivfindex/lists"
	"annpar/core/parallel"
)

const (
	// A brief call erases up to so many entries, and moves up to so many values.
	briefErasures = 1 << 17
	briefMoves    = 1 << 24
	// New lists cost something however few the vectors, so this many holes are always let be.
	toleratedHoles = 128
	// readerPatience is how long a writer who needs the room waits for earlier searches to end.
	readerPatience = 2 * time.Second
)

var listChores = []chore{
	{(*writer).retrainingIsDue, (*writer).retrain, retraining},
	{(*writer).compactionIsDue, func(w *writer) error { return w.relist(relisting{end: w.Count, compact: true}) }, compacting},
	{func(w *writer) bool { return w.lists.Ready() }, (*writer).tidy, nil},
	{(*writer).rehashIsDue, (*writer).rehash, nil},
	{(*writer).recheckIsDue, (*writer).recheck, spotCheck},
	{(*writer).calibrationIsDue, invertedLists{}.calibrate, calibrating},
	{(*writer).lacksProfile, invertedLists{}.calibrate, calibrating},
}

func (invertedLists) chores() []chore { return listChores }

func (w *writer) canRetrain(size int) bool {
	return w.lists.HasRoomFor(size, lists.ListsFor(size, w.ivf.Lists))
}

func (w *writer) retrainingIsDue() bool {
	return w.Live > 0 && (w.lists.Outgrown(w.Live, w.ivf.Lists) || w.lists.Drifted(w.Live)) && w.canRetrain(w.Live)
}

func (w *writer) compactionIsDue() bool {
	return w.wasteful(0) && w.Count-w.Live > max(toleratedHoles, w.lists.Model.Lists) && w.lists.HasRoomFor(w.Live, w.lists.Model.Lists)
}

// tidy erases removed entries, rearranges the lists that are due, and frees the blocks that searches have left.
func (w *writer) tidy() error {
	if w.lists.Unerased() > briefErasures && w.budget.Postpones() {
		return nil
	}
	if err := w.erase(w.sliceLimit()); err != nil {
		return err
	}
	if w.lists.UntidyEntries()*w.Width() > briefMoves && w.budget.Postpones() {
		return nil
	}
	return w.rearrange(w.sliceLimit(), func() {})
}

// erase erases up to some batches of entries.
func (w *writer) erase(batches int) (err error) {
	for oldest := w.oldest(); err == nil && batches > 0 && w.lists.CanErase(oldest); batches-- {
		if err = w.budget.Err(); err == nil {
			err = w.inPlace(func() error { return w.lists.Erase(oldest, w.Version+1) })
		}
	}
	return err
}

// rearrange works through the queued lists in up to some batches, and calls pause before it frees blocks.
func (w *writer) rearrange(batches int, pause func()) error {
	for ; ; batches-- {
		if pause(); w.lists.CanReclaim(w.oldest()) {
			_ = w.inPlace(func() error { w.lists.Reclaim(w.oldest()); return nil })
		}
		if batches == 0 || !w.lists.HasUntidy() {
			return nil
		}
		if err := w.budget.Err(); err != nil {
			return err
		}
		if err := w.inPlace(func() error { return w.lists.Rearrange(w.Version + 1) }); err != nil {
			return err
		}
	}
}

// squeeze frees all of the pool that the lists can spare, within it. It waits so long for earlier searches to end.
func (w *writer) squeeze(patience time.Duration) error {
	start := parallel.Now()
	awaitReaders := func() {
		for w.oldest() < w.Version && parallel.Now()-start < patience && w.budget.Err() == nil {
			time.Sleep(100 * time.Microsecond)
		}
	}
	awaitReaders()
	if err := w.erase(unlimited); err != nil {
		return err
	}
	unforked(w.lists.QueueAll)
	return w.rearrange(unlimited, awaitReaders)
}

// compact works within the lists if the pool cannot hold them twice. The slots then stay.
func (invertedLists) compact(w *writer) error {
	if w.lists.HasRoomFor(w.Live, w.lists.Model.Lists) || w.Live == 0 {
		if err := w.relist(relisting{end: w.Count, compact: true}); !errors.Is(err, ErrPoolFull) {
			return err
		}
	}
	if err := w.squeeze(math.MaxInt64); err != nil {
		return err
	}
	w.calibration.Expire()
	w.publish()
	return nil
}

// soundAlarm tells the caller when the pool has become 90% full. It does so again once that has been below 80%.
func (w *writer) soundAlarm() {
	usage, alarmed := w.lists.Usage, &w.index.alarmed
	if usage.Alarming() && !*alarmed && w.budget.Progress != nil {
		w.budget.Alarm, *alarmed = 1, true
	} else if 10*usage.Used < 8*usage.Capacity {
		*alarmed = false
	}
}
