package core

import (
	"unsafe"

	"annpar/core/engine"
)

// A forked child has none of the Go runtime's threads, so it loads a new copy of
// this library. The old copy's heap is still there, frozen, and laid out alike.
// The new copy reads an index's last generation from it, and takes over the arenas.

// BeforeFork waits until every index is whole, and keeps them so until AfterFork.
func BeforeFork() { engine.BeforeFork() }

// AfterFork is called in the parent.
func AfterFork() { engine.AfterFork() }

// Address is what a forked child passes to Adopt.
func (ix *Index) Address() uintptr { return uintptr(unsafe.Pointer(ix)) }

// Adopt makes an index of one that was open in an ancestor process. A process adopts each only once.
func Adopt(address unsafe.Pointer) (*Index, error) {
	ancestor := (*Index)(address)
	last := ancestor.current.Load()
	if last == nil {
		return nil, ErrClosed
	}
	s := last.state
	workspace, err := s.workspaceInChild()
	if err != nil {
		return nil, err
	}
	defer s.release()
	for _, array := range s.arrays() {
		array.Adopt()
	}
	ix := newIndex(&s, workspace)
	ix.SetBlob(ancestor.Blob())
	ix.mapping = ancestor.mapping.Adopt()
	ix.panicked.Store(ancestor.panicked.Load())
	return ix, nil
}
