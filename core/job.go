package core

import (
	"errors"
	"slices"
	"sync"

	"annpar/core/engine"
	"annpar/core/fault"
	"annpar/core/parallel"
)

// After a small write, a long task runs as a job: on a thread of its own, and on a shadow index that is made
// of a snapshot. Once a set number of rows have been written, the writes bring the shadow up to date
// bit by bit, and then publish it. That goes by counts and not by a clock, so that results repeat.

// A job is a long task under way.
type job struct {
	task     engine.Task
	retry    *retry
	pacer    pacer
	progress parallel.Progress
	journal  engine.Journal

	// Its thread has these to itself until the snapshot's use has ended.
	snapshot *snapshot
	shadow   *Index
	err      error

	caughtUpRows int   // of those written since its deadline, the ones that have taken their steps
	former       state // the index's, once the shadow has taken its place
}

// runningJobs has those of all indexes as its keys.
var runningJobs sync.Map

// startJob reports false if the deadline has passed already, or there is no memory for a snapshot.
func (w *writer) startJob(task engine.Task, r *retry) bool {
	u, b := &w.index.upkeep, &w.draft.base
	allowed := task.Schedule.RowsAllowed(b.Live)
	if u.overdueRows >= allowed {
		return false
	}
	s := w.newSnapshot()
	if err := w.isolate(s); err != nil {
		s.release()
		return false
	}
	j := &job{
		task:     task,
		retry:    r,
		pacer:    pacer{written: u.overdueRows, allowed: allowed, until: parallel.Now()},
		journal:  engine.Journal{Version: b.Version, Vacancies: b.Vacancies, Replaces: task.Schedule.Replaces},
		snapshot: s,
	}
	u.job = j
	u.Journal = &j.journal
	u.underWay.Store(task.Schedule)

	// Half of the cores are left to the writer and to searches.
	threads := min(w.txn.Budget.Threads, max(parallel.CPUs/2, 1))
	runningJobs.Store(j, nil)
	go j.run(w.index.workspace.ForJob(), threads)
	return true
}

func (j *job) run(workspace engine.Workspace, threads int) {
	defer j.snapshot.endUse()
	defer runningJobs.Delete(j)
	parallel.Enter()
	defer parallel.Leave()
	budget := parallel.Budget{Threads: threads, Progress: &j.progress}
	j.err = fault.Guard(func() error { return j.prepare(workspace, budget) })
}

// prepare makes the shadow, and does the task on that.
func (j *job) prepare(workspace engine.Workspace, budget parallel.Budget) error {
	s := j.snapshot
	if err := s.completeRecords(budget); err != nil {
		return err
	}
	if err := s.completeKind(budget); err != nil {
		return err
	}
	if err := s.base.RebuildIDs(0, budget.Progress); err != nil {
		return err
	}
	j.shadow = newIndex(&s.state, workspace)
	shadow, err := j.shadow.beginWrite()
	if err != nil {
		return err
	}
	defer shadow.end()
	shadow.txn.Budget = budget
	if err := j.task.Do(&shadow.txn); err != nil {
		return err
	}
	if j.task.Schedule.Replaces {
		return j.makeIndependent(shadow)
	}
	return nil
}

// makeIndependent readies a shadow to take writes of its own. It does the other tasks too, or
// under data that never stops drifting, one retraining after another would keep them waiting.
func (j *job) makeIndependent(shadow *writer) error {
	t := &shadow.txn
	if t.Base.SharesVectorsWith(&j.snapshot.base.Store) {
		if err := t.Base.DetachVectors(t.Budget); err != nil {
			return err
		}
		t.Publish()
	}
	if err := shadow.keepUp(); err != nil {
		return err
	}
	u := &j.shadow.upkeep
	u.tasks = slices.DeleteFunc(slices.Clone(u.tasks), engine.Task.IsLong)
	return nil
}

// followJob does a write's part: it waits if it is outrunning the job, and from the deadline on helps it to catch up.
func (w *writer) followJob() error {
	u := &w.index.upkeep
	j := u.job
	isReady, err := j.pacer.keepPace(j.snapshot.use.ended, w.txn.Budget.Progress)
	if !isReady || err != nil {
		return err
	}
	if j.err != nil {
		return w.giveUpJob(j.err)
	}
	isPublished, err := w.catchUp(j)
	if isPublished {
		u.forgetJob()
		u.disposing.Go(j.release)
	}
	if err == nil || errors.Is(err, ErrCancelled) { // The write was cancelled, and the next goes on with the job.
		return err
	}
	return w.giveUpJob(err)
}

// giveUpJob abandons a job that has failed, and returns the error if the write has to report it.
func (w *writer) giveUpJob(cause error) error {
	if isLackOfMemory(cause) {
		w.AbandonJob()
		return nil
	}
	w.index.upkeep.abandonJob()
	if errors.Is(cause, ErrCancelled) { // by HaltUpkeep
		return nil
	}
	return cause
}

// abandonJob frees all memory that jobs hold. Their tasks stay due.
func (u *upkeep) abandonJob() {
	if j := u.job; j != nil {
		j.halt()
		j.release()
		u.forgetJob()
	}
	u.disposing.Wait()
}

func (u *upkeep) forgetJob() {
	u.job = nil
	u.Journal = nil
	u.underWay.Store(nil)
}

func (j *job) halt() {
	j.progress.Cancel.Store(1)
	<-j.snapshot.use.ended
}

// release can take long, since it unmaps what may be a whole index.
func (j *job) release() {
	if j.shadow != nil {
		j.shadow.Close()
	}
	j.snapshot.release()
	j.former.release()
}

// HaltUpkeep stops the jobs of all indexes, for a process that is about to exit and unload a GPU's driver. Later writes start them anew.
func HaltUpkeep() {
	for j := range runningJobs.Range {
		j.(*job).halt()
	}
}
