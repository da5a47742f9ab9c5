package core

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"annpar/core/engine"
)

// After each write, the tasks that have fallen due are done. A large write does them all itself.
// A small one does a few slices of the short tasks, and leaves a long one to a job.

// upkeep is where an index stands with its tasks. It is for the writer alone, but for the atomic fields, which Stats reads.
type upkeep struct {
	engine.Upkeep
	tasks   []engine.Task
	retries []retry // by task
	job     *job    // the one under way, if any
	// overdueRows count towards the deadline of the next job. A file keeps them,
	// or an index that is loaded for a few writes at a time would never get there.
	overdueRows int
	disposing   sync.WaitGroup // the threads that free what jobs have left

	underWay    atomic.Pointer[engine.Schedule] // that of the job
	lacksMemory atomic.Bool                     // some task is waiting for memory
}

func (u *upkeep) setTasks(tasks []engine.Task) {
	u.tasks = tasks
	u.retries = make([]retry, len(tasks))
}

// A retry spaces out the attempts at a task that lacks memory, each of which may be costly.
// Both fields count rows written, and are 0 unless the last attempt failed.
type retry struct{ interval, wait int }

// The interval doubles with each failure, up to this fraction of the index.
const maxIntervalDivisor = 32

func (r *retry) backOff(size int) {
	r.interval = max(1, min(2*r.interval, size/maxIntervalDivisor))
	r.wait = r.interval
}

func (r retry) hasFailed() bool { return r.interval > 0 }

// endWaits lets every task be tried again at once.
func (u *upkeep) endWaits() {
	for i := range u.retries {
		u.retries[i].wait = 0
	}
}

func isLackOfMemory(err error) bool {
	return errors.Is(err, ErrNoMemory) || errors.Is(err, ErrPoolFull)
}

// countWrite precedes a change of up to some rows.
func (u *upkeep) countWrite(rows int, isSmall bool) {
	for i := range u.retries {
		u.retries[i].wait = max(0, u.retries[i].wait-max(rows, 1))
	}
	u.LastWasSmall = isSmall
	if !isSmall {
		u.abandonAll() // it may move any slot, and enters its ids in no table but the current one
		return
	}
	u.UnpaidRows += rows
	if u.job != nil {
		u.job.pacer.count(rows)
	} else {
		u.overdueRows += rows
	}
}

// abandonAll frees all that unfinished tasks hold. They stay due.
func (u *upkeep) abandonAll() {
	u.abandonJob()
	u.NextIDs.Abandon()
}

// rowsTowardsDeadline are those that a file keeps.
func (u *upkeep) rowsTowardsDeadline() int {
	if u.job != nil {
		return u.job.pacer.written
	}
	return u.overdueRows
}

// keepUp does what has fallen due. The change itself has succeeded, so what there is no memory for is left to a later write.
func (w *writer) keepUp() error {
	u := &w.index.upkeep
	defer func() { u.lacksMemory.Store(slices.ContainsFunc(u.retries, retry.hasFailed)) }()
	among := func(engine.Task) bool { return true }
	if u.LastWasSmall {
		if err := w.payForRows(); err != nil {
			return err
		}
		among = engine.Task.IsLong
	}
	if err := w.attemptEach(among); err != nil {
		return err
	}
	if !w.txn.Budget.HasPutOff() {
		u.overdueRows = 0
	}
	return nil
}

// payForRows does a small write's share of the job, and of the tasks that go in slices.
func (w *writer) payForRows() error {
	u := &w.index.upkeep
	if u.job != nil {
		if err := w.followJob(); err != nil {
			return err
		}
	}
	if u.UnpaidRows == 0 {
		return nil
	}
	isShort := func(task engine.Task) bool { return !task.IsLong() }
	if err := w.attemptEach(isShort); err != nil {
		return err
	}
	if !w.txn.Budget.HasPutOff() {
		u.UnpaidRows = 0
	}
	return nil
}

// attemptEach goes through some of the tasks, in order, until one is put off.
func (w *writer) attemptEach(among func(engine.Task) bool) error {
	u := &w.index.upkeep
	for number, task := range u.tasks {
		waitsForJob := task.IsLong() && u.job != nil
		if !among(task) || waitsForJob || w.txn.Budget.HasPutOff() {
			continue
		}
		if err := w.attempt(task, &u.retries[number]); err != nil {
			return err
		}
	}
	return nil
}

// attempt does a task if it is due, or starts a job for it.
func (w *writer) attempt(task engine.Task, r *retry) error {
	t := &w.txn
	if !task.IsDue(t) {
		*r = retry{}
		return nil
	}
	if r.wait > 0 {
		return nil
	}
	// A job needs more memory, so a task that has lacked some is done in the write.
	if task.IsLong() && t.Upkeep.LastWasSmall && !r.hasFailed() {
		hasStarted := w.startJob(task, r)
		if hasStarted {
			return nil
		}
	}
	if task.IsLong() && t.Budget.Postpones() {
		return nil
	}
	err := task.Do(t)
	if isLackOfMemory(err) {
		w.discard()
		r.backOff(t.Base.Live)
		return nil
	}
	if err == nil && !t.Budget.HasPutOff() {
		*r = retry{}
	}
	return err
}
