package core

import (
	"errors"
	"sync"
	"unsafe"

	"annpar/core/fault"
	"annpar/core/ivfindex/lists"
)

// A forked child has none of the Go runtime's threads, so it loads a new copy of
// this library. The old copy's heap is still there, frozen, and laid out alike.
// The new copy reads an index's last generation from it, and takes over the arenas.

// forkGate is shared by the writers that are changing memory which the current generation shows.
var forkGate sync.RWMutex

// unforked runs a short change to shared memory so that no fork sees half of it.
func unforked(change func()) {
	forkGate.RLock()
	defer forkGate.RUnlock()
	change()
}

// inPlace is unforked for a change that has to be published. Searches are not shown one that panicked.
func (w *writer) inPlace(change func() error) (err error) {
	unforked(func() {
		err = change()
		if !errors.Is(err, ErrPanic) {
			w.publish()
		}
	})
	return err
}

// BeforeFork waits until every index is whole, and keeps them so until AfterFork.
func BeforeFork() { forkGate.Lock() }

// AfterFork is called in the parent.
func AfterFork() { forkGate.Unlock() }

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
	if s.ivf.Device != CPU {
		return nil, fault.New(ErrDevice, `CUDA cannot be used after a fork; start processes with the "spawn" method`)
	}
	defer s.release()
	for _, array := range s.arrays() {
		array.Adopt()
	}
	ix := newIndex(&s, lists.Host{Limit: s.ivf.PoolBytes})
	ix.SetBlob(ancestor.Blob())
	ix.mapping = ancestor.mapping.Adopt()
	ix.panicked.Store(ancestor.panicked.Load())
	return ix, nil
}
