package core

import (
	"errors"
	"math"
	"slices"

	"annpar/core/store"
)

const (
	// An index compacts itself when its holes are this fraction of its vectors.
	wasteDivisor = 5
	// A write of up to so many rows is small, unless it is a bulk add.
	mostSmallRows = 1024
	// largeWrite stands for the rows of a call that may change everything.
	largeWrite = math.MaxInt32
	// unlimited is a number of slices.
	unlimited = math.MaxInt32
)

func (w *writer) wasteful(incoming int) bool { return w.Count-w.Live > (w.Live+incoming)/wasteDivisor }

// Compact gives back the space of removed vectors, restores the fastest layout, and leaves no upkeep pending.
func (ix *Index) Compact(options WriteOptions) error {
	return ix.write(largeWrite, options, func(w *writer) error {
		if w.Count == 0 {
			return nil
		}
		return w.structure().compact(w)
	})
}

// KeepUp does what a brief or cancelled write has left of its upkeep, or what lacked memory. It is never brief.
// It does not bring a job's deadline forward.
func (ix *Index) KeepUp(options WriteOptions) error {
	if progress := options.Progress; progress != nil {
		brief := progress.Brief
		progress.Brief = 0
		defer func() { progress.Brief = brief }()
	}
	w, err := ix.beginWrite()
	if err != nil {
		return err
	}
	defer w.end()
	return w.guard(options, func() error {
		for i := range ix.retries {
			ix.retries[i].wait = 0
		}
		return w.keepUp()
	})
}

// A chore is one kind of upkeep.
type chore struct {
	due func(*writer) bool
	do  func(*writer) error
	// A long chore has a schedule. The others go in slices, of which a small write does few.
	*schedule
}

func (c chore) isLong() bool { return c.schedule != nil }

// upkeep is where an index stands with its chores. It is for the writer alone.
type upkeep struct {
	chores  []chore
	retries []retry // by chore
	// After a small write, long chores run as a job, and else in the write itself.
	lastWasSmall bool
	unserved     int // rows of small writes, for which no slices have been done yet
	// overdue is the rows that count towards the deadline of the next job. A file
	// keeps them, or an index that is loaded for a few writes at a time would never get there.
	overdue int
	job     *job
	nextIDs store.Rehash
}

// A retry spaces out the attempts at a chore that lacks memory, each of which may be costly.
// Both fields count rows written, and are 0 unless the last attempt failed.
type retry struct{ interval, wait int }

// The interval doubles with each failure, up to this fraction of the index.
const maxIntervalDivisor = 32

func (r *retry) backOff(size int) {
	r.interval = max(1, min(2*r.interval, size/maxIntervalDivisor))
	r.wait = r.interval
}

func (r retry) hasFailed() bool { return r.interval > 0 }

func lacksMemory(err error) bool { return errors.Is(err, ErrNoMemory) || errors.Is(err, ErrPoolFull) }

// countWrite precedes a change of up to some rows.
func (w *writer) countWrite(rows int) {
	ix := w.index
	for i := range ix.retries {
		ix.retries[i].wait = max(0, ix.retries[i].wait-max(rows, 1))
	}
	ix.lastWasSmall = w.Live >= minCalibrated && rows <= mostSmallRows && rows < w.Live/bulkDivisor
	if !ix.lastWasSmall {
		ix.abandonJob()
		ix.nextIDs.Abandon() // a large write does not enter its ids there
		return
	}
	ix.unserved += rows
	if ix.job != nil {
		ix.job.count(rows)
	} else {
		ix.overdue += rows
	}
}

// sliceLimit is how many slices of a chore the write may do.
func (w *writer) sliceLimit() int {
	if w.index.lastWasSmall {
		return w.index.unserved
	}
	return unlimited
}

// keepUp does what has fallen due. The change itself has succeeded, so what there is no memory for is left to a later write.
func (w *writer) keepUp() error {
	ix := w.index
	defer func() { ix.starved.Store(slices.ContainsFunc(ix.retries, retry.hasFailed)) }()
	among := func(chore) bool { return true }
	if ix.lastWasSmall {
		if err := w.takeSteps(); err != nil {
			return err
		}
		among = chore.isLong
	}
	err := w.attemptEach(among)
	if err == nil && !w.budget.HasPutOff() {
		ix.overdue = 0
	}
	return err
}

// takeSteps is a small write's share of the job, and of the chores that go in slices.
func (w *writer) takeSteps() error {
	ix := w.index
	if ix.job != nil {
		if err := w.followJob(); err != nil {
			return err
		}
	}
	if ix.unserved == 0 {
		return nil
	}
	err := w.attemptEach(func(c chore) bool { return !c.isLong() })
	if err == nil && !w.budget.HasPutOff() {
		ix.unserved = 0
	}
	return err
}

// attemptEach goes through some of the chores, in order.
func (w *writer) attemptEach(among func(chore) bool) error {
	for number, c := range w.index.chores {
		waitsForJob := c.isLong() && w.index.job != nil
		if !among(c) || waitsForJob || w.budget.HasPutOff() {
			continue
		}
		if err := w.attempt(c, &w.index.retries[number]); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) attempt(c chore, r *retry) error {
	if !c.due(w) {
		*r = retry{}
		return nil
	}
	if r.wait > 0 {
		return nil
	}
	// A job needs more memory, so a chore that has lacked some is done in the write.
	if c.isLong() && w.index.lastWasSmall && !r.hasFailed() && w.startJob(c, r) {
		return nil
	}
	if c.isLong() && w.budget.Postpones() {
		return nil
	}
	err := c.do(w)
	if lacksMemory(err) {
		w.discard()
		r.backOff(w.Live)
		return nil
	}
	if err == nil && !w.budget.HasPutOff() {
		*r = retry{}
	}
	return err
}
