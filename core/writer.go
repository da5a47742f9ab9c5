package core

import (
	"errors"
	"slices"

	"annpar/core/fault"
	"annpar/core/graphindex/build"
	"annpar/core/parallel"
)

// WriteOptions say how a change may run.
type WriteOptions struct {
	Threads int // an upper limit; 0 is all
	*Progress
}

// A writer has the index to itself among writers. It changes a draft, and publishes that.
type writer struct {
	state
	index  *Index
	budget parallel.Budget
	// rescues are the links that it has made to mend the graph.
	rescues []build.Rescue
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
	return &writer{state: current.share(), index: ix}, nil
}

func (w *writer) end() {
	defer w.index.writing.Unlock()
	w.release()
}

// write runs one change of up to some rows.
func (ix *Index) write(rows int, options WriteOptions, change func(*writer) error) error {
	w, err := ix.beginWrite()
	if err != nil {
		return err
	}
	defer w.end()
	return w.run(rows, options, change)
}

// run makes a change, and then does the upkeep that has fallen due.
func (w *writer) run(rows int, options WriteOptions, change func(*writer) error) error {
	return w.guard(options, func() error {
		w.countWrite(rows)
		if err := change(w); err != nil {
			if errors.Is(err, ErrNoMemory) {
				w.abandonJobAndBackOff() // so that the next try has its memory
			}
			return err
		}
		return w.keepUp()
	})
}

// guard runs a writer's work.
func (w *writer) guard(options WriteOptions, work func() error) error {
	parallel.Enter()
	defer parallel.Leave()
	w.budget = parallel.Budget{Threads: allowedThreads(options.Threads), Progress: options.Progress}
	w.budget.BeginWrite()
	defer w.soundAlarm()
	err := fault.Guard(work)
	if errors.Is(err, ErrPanic) {
		// Memory that the index shares with the draft may be half changed.
		w.index.panicked.Store(new(err.Error()))
	}
	return err
}

// publish shows the draft, as the next write, to the searches that start from now on.
func (w *writer) publish() {
	w.Version++
	w.show()
}

// show is publish for a draft that has the number of its write already.
func (w *writer) show() {
	ix := w.index
	last := ix.current.Swap(newGeneration(&w.state))
	last.Release()
	ix.past = slices.DeleteFunc(append(ix.past, last), func(g *generation) bool { return g.pins.Load() == 0 })
}

// discard takes the draft back to what was last published.
func (w *writer) discard() {
	w.release()
	w.state = w.index.current.Load().share()
}

// oldest is the earliest write that a reader may still have.
func (w *writer) oldest() uint64 {
	for _, g := range w.index.past {
		if g.pins.Load() > 0 {
			return g.Version
		}
	}
	return w.Version
}

func allowedThreads(threads int) int {
	if threads <= 0 {
		return parallel.CPUs
	}
	return min(threads, parallel.CPUs)
}
