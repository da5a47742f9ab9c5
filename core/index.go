package core

import (
	"errors"
	"sync"
	"sync/atomic"

	"annpar/core/engine"
	"annpar/core/indexfile"
	"annpar/core/parallel"
	"annpar/core/simd"
)

// Progress lets another goroutine watch and cancel a long call.
type Progress = parallel.Progress

// An Index is a graph index or an IVF index. Any number of goroutines may use it at once.
type Index struct {
	current  atomic.Pointer[generation] // nil once closed
	blob     atomic.Pointer[[]byte]
	mapping  *indexfile.Mapping     // nil unless it was loaded from a mapped file
	panicked atomic.Pointer[string] // the error of a write that panicked

	writing   sync.Mutex     // held by a writer; guards the rest
	past      []*generation  // those that may still be pinned, the oldest first
	snapshots []*snapshotUse // some may have ended
	workspace engine.Workspace
	upkeep    upkeep
}

// New makes an empty index.
func New(config Config) (*Index, error) {
	if err := checkProcessor(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	if err := config.CheckExplicit(); err != nil {
		return nil, err
	}
	s, workspace, err := newState(config)
	if err != nil {
		return nil, err
	}
	return newIndex(s, workspace), nil
}

// checkProcessor fails if the kernels that the environment asks for cannot run here.
func checkProcessor() error {
	if _, err := simd.Level(); err != nil {
		return Invalid("%v", err)
	}
	return nil
}

// newIndex shares a state, and takes over a workspace.
func newIndex(s *state, workspace engine.Workspace) *Index {
	ix := &Index{workspace: workspace}
	ix.upkeep.setTasks(s.kind().Tasks())
	s.base.NewLayout()
	ix.current.Store(newGeneration(s))
	return ix
}

// Close waits for a writer to end, and frees the index once running searches have. A second call does nothing.
func (ix *Index) Close() {
	ix.writing.Lock()
	defer ix.writing.Unlock()
	ix.upkeep.abandonAll()
	last := ix.current.Swap(nil)
	if last == nil {
		return
	}
	last.Release()
	ix.mapping.Close()
	ix.workspace.Close()
}

// Mapping is nil unless the index was loaded from a mapped file.
func (ix *Index) Mapping() *indexfile.Mapping { return ix.mapping }

// Check verifies the structure of the whole index. Writers wait meanwhile.
func (ix *Index) Check() error {
	w, err := ix.beginWrite()
	if err != nil {
		return err
	}
	defer w.end()
	b := &w.draft.base
	if err := b.Check(parallel.Budget{Threads: parallel.CPUs}); err != nil {
		return err
	}
	return engine.Unsound(errors.Join(b.CheckIDs(), w.draft.kind().Check(b)))
}
