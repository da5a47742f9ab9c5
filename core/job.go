package core

import (
	"errors"
	"slices"
	"sync"

	"annpar/core/fault"
	"annpar/core/parallel"
	"annpar/core/store"
)

// After a small write, a long chore runs as a job: on a thread of its own, and on a shadow index that is made
// of a snapshot. Once a set number of rows have been written, the writes bring the shadow up to date
// bit by bit, and then publish it. That goes by counts and not by a clock, so that results repeat.

// A schedule says how a long chore runs as a job.
type schedule struct {
	name string
	// Its deadline comes when this fraction of the index has been written, and some more rows for its fixed costs.
	divisor, moreRows int
	// If it moves the vectors to new slots or lists, its shadow replaces the index. Otherwise it revises the index.
	replaces bool
}

var (
	spotCheck   = &schedule{name: "spot check", divisor: 256, moreRows: 16}
	refitting   = &schedule{name: "refitting", divisor: 128, moreRows: 16}
	calibrating = &schedule{name: "calibration", divisor: 32, moreRows: 512}
	compacting  = &schedule{name: "compaction", divisor: 16, moreRows: 256, replaces: true}
	retraining  = &schedule{name: "retraining", divisor: 16, moreRows: 512, replaces: true}
)

// rowsAllowed is how many rows may be written while a job runs on an index of some size.
func (s *schedule) rowsAllowed(size int) int {
	// Slots that fall vacant meanwhile are not reused, and too many holes would call for a compaction.
	const mostMoreDivisor = 32
	return size/s.divisor + min(s.moreRows, size/mostMoreDivisor)
}

// A job is a long chore under way. Its thread has snapshot, shadow, rescues and err to itself until the reading has ended.
type job struct {
	chore
	pacer
	retry     *retry
	progress  parallel.Progress
	write     uint64          // of the snapshot
	vacancies store.Vacancies // the snapshot's, less those that writes have taken since

	snapshot *snapshot
	shadow   *Index
	err      error
	backlog
}

// runningJobs has those of all indexes as its keys.
var runningJobs sync.Map

// startJob reports false if the deadline has passed already, or there is no memory for a snapshot.
func (w *writer) startJob(c chore, r *retry) bool {
	ix, allowed := w.index, c.rowsAllowed(w.Live)
	if ix.overdue >= allowed {
		return false
	}
	s := w.newSnapshot()
	if w.isolate(s) != nil {
		s.release()
		return false
	}
	j := &job{chore: c, retry: r, snapshot: s, write: w.Version, vacancies: w.Vacancies}
	j.pacer = pacer{written: ix.overdue, allowed: allowed, until: parallel.Now()}
	ix.job = j
	ix.pending.Store(c.schedule)

	// Half of the cores are left to the writer and to searches.
	budget := parallel.Budget{Threads: min(w.budget.Threads, max(parallel.CPUs/2, 1)), Progress: &j.progress}
	runningJobs.Store(j, nil)
	go func() {
		defer s.endReading()
		defer runningJobs.Delete(j)
		parallel.Enter()
		defer parallel.Leave()
		j.err = fault.Guard(func() error { return j.prepare(ix, budget) })
	}()
	return true
}

// prepare makes the shadow of an index, and does the chore on that.
func (j *job) prepare(of *Index, budget parallel.Budget) error {
	s := j.snapshot
	if err := s.completeRecords(budget); err != nil {
		return err
	}
	if err := s.completeLinks(budget); err != nil {
		return err
	}
	if err := s.RebuildIDs(0, budget.Progress); err != nil {
		return err
	}
	j.shadow = newIndex(&s.state, of.device)
	j.shadow.isShadow = true
	w, err := j.shadow.beginWrite()
	if err != nil {
		return err
	}
	defer w.end()
	w.budget = budget
	if err := j.do(w); err != nil {
		return err
	}
	j.rescues = w.rescues
	if j.replaces {
		return j.makeIndependent(w)
	}
	return nil
}

// makeIndependent readies a shadow to take writes of its own. It does the other chores too, or
// under data that never stops drifting, one retraining after another would keep them waiting.
func (j *job) makeIndependent(shadow *writer) error {
	if shadow.SharesVectorsWith(&j.snapshot.Store) {
		if err := shadow.DetachVectors(shadow.budget); err != nil {
			return err
		}
		shadow.publish()
	}
	if err := shadow.keepUp(); err != nil {
		return err
	}
	j.shadow.chores = slices.DeleteFunc(slices.Clone(j.shadow.chores), chore.isLong)
	return nil
}

// followJob does the write's part: it waits if it is outrunning the job, and from the deadline on helps it to catch up.
func (w *writer) followJob() error {
	ix, j := w.index, w.index.job
	isReady, err := j.keepPace(j.snapshot.reading.ended, w.budget.Progress)
	if !isReady || err != nil {
		return err
	}
	isPublished, err := false, j.err
	if err == nil {
		isPublished, err = w.catchUp(j)
	}
	if isPublished {
		ix.dropJob()
		ix.disposing.Go(j.release)
	}
	if err == nil || errors.Is(err, ErrCancelled) && j.err == nil {
		return err
	}
	if lacksMemory(err) {
		w.abandonJobAndBackOff()
		return nil
	}
	ix.abandonJob()
	if errors.Is(err, ErrCancelled) { // by HaltUpkeep
		return nil
	}
	return err
}

// abandonJobAndBackOff is for want of memory. A later write will do the job's chore itself, which needs less.
func (w *writer) abandonJobAndBackOff() {
	ix := w.index
	if ix.job != nil {
		ix.job.retry.backOff(w.Live)
	}
	ix.abandonJob()
}

// abandonJob frees all memory that jobs hold. Their chores stay due.
func (ix *Index) abandonJob() {
	if j := ix.job; j != nil {
		j.halt()
		j.release()
		ix.dropJob()
	}
	ix.disposing.Wait()
}

func (ix *Index) dropJob() {
	ix.job = nil
	ix.pending.Store(nil)
}

func (j *job) halt() {
	j.progress.Cancel.Store(1)
	<-j.snapshot.reading.ended
}

// release can take long, since it unmaps what may be a whole index.
func (j *job) release() {
	if j.shadow != nil {
		j.shadow.device = nil // it was only borrowed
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
