package core

import (
	"errors"
	"slices"

	"annpar/core/engine"
	"annpar/core/fault"
	"annpar/core/parallel"
)

// A writer holds an index's lock for one transaction, and is that transaction's engine.Host.
type writer struct {
	index *Index
	draft state
	txn   engine.Txn // on the draft
}

// beginWrite waits for other writers. If it succeeds, end must be called.
func (ix *Index) beginWrite() (*writer, error) {
	ix.writing.Lock()
	return ix.beginLockedWrite()
}

// beginLockedWrite is beginWrite for a caller that has the lock, which it takes over.
func (ix *Index) beginLockedWrite() (*writer, error) {
	current := ix.current.Load()
	if current == nil {
		ix.writing.Unlock()
		return nil, ErrClosed
	}
	if cause := ix.panicked.Load(); cause != nil {
		ix.writing.Unlock()
		return nil, fault.New(ErrPanic, "the index can no longer be changed or saved, since a write stopped halfway with an %s", *cause)
	}
	w := &writer{index: ix, draft: current.share()}
	w.txn = engine.Txn{
		Base:      &w.draft.base,
		Kind:      w.draft.kind(),
		Workspace: ix.workspace,
		Upkeep:    &ix.upkeep.Upkeep,
		Host:      w,
	}
	return w, nil
}

func (w *writer) end() {
	defer w.index.writing.Unlock()
	w.draft.release()
}

// write runs one change of up to some rows.
func (ix *Index) write(rows int, options WriteOptions, change func(*engine.Txn) error) error {
	w, err := ix.beginWrite()
	if err != nil {
		return err
	}
	defer w.end()
	return w.run(rows, options, change)
}

// run makes a change of up to some rows, and then does the upkeep that has fallen due.
func (w *writer) run(rows int, options WriteOptions, change func(*engine.Txn) error) error {
	return w.guard(options, func() error {
		w.index.upkeep.countWrite(rows, w.draft.base.IsSmallWrite(rows))
		err := change(&w.txn)
		if errors.Is(err, ErrNoMemory) {
			w.AbandonJob() // so that the next try has its memory
		}
		if err != nil {
			return err
		}
		return w.keepUp()
	})
}

// guard runs a writer's work. After a panic in that, the index takes no more writes.
func (w *writer) guard(options WriteOptions, work func() error) error {
	parallel.Enter()
	defer parallel.Leave()
	w.txn.Budget = options.budget()
	w.txn.Budget.BeginWrite()
	defer w.txn.Kind.AfterWrite(&w.txn)
	err := fault.Guard(work)
	if errors.Is(err, ErrPanic) {
		// Memory that the index shares with the draft may be half changed.
		w.index.panicked.Store(new(err.Error()))
	}
	return err
}

// discard takes the draft back to what was last published.
func (w *writer) discard() {
	w.draft.release()
	w.draft = w.index.current.Load().share()
}

// MakeCurrent makes a generation of the draft.
func (w *writer) MakeCurrent() {
	ix := w.index
	last := ix.current.Swap(newGeneration(&w.draft))
	last.Release()
	ix.past = slices.DeleteFunc(append(ix.past, last), func(g *generation) bool { return !g.isPinned() })
}

// OldestRead is the version of the oldest generation that is pinned.
func (w *writer) OldestRead() uint64 {
	for _, g := range w.index.past {
		if g.isPinned() {
			return g.base.Version
		}
	}
	return w.draft.base.Version
}

// IsBeingSaved reports whether a save is reading a snapshot.
func (w *writer) IsBeingSaved() bool {
	return slices.ContainsFunc(w.snapshotsInUse(), func(use *snapshotUse) bool { return use.isSave })
}

// AbandonJob is for want of memory. A later write will do the job's task itself, which needs less.
func (w *writer) AbandonJob() {
	u := &w.index.upkeep
	if u.job != nil {
		u.job.retry.backOff(w.draft.base.Live)
	}
	u.abandonJob()
}
