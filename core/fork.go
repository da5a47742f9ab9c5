package core

import (
	"sync"
	"unsafe"
)

// A forked child has none of the Go runtime's threads, so it loads a new copy of
// this library. The old copy's heap is still there, frozen, and laid out alike.
// The new copy reads an index's last generation from it, and takes over the arenas.

// forkGate is shared by the writers that are changing memory which the current generation shows.
var forkGate sync.RWMutex

// inPlace runs a short change to shared memory, and publishes it, so that no fork sees half of it.
func (w *writer) inPlace(change func() error) error {
	forkGate.RLock()
	defer forkGate.RUnlock()
	defer w.publish()
	return change()
}

// BeforeFork waits until every index is whole, and keeps them so until AfterFork.
func BeforeFork() { forkGate.Lock() }

// AfterFork is called in the parent.
func AfterFork() { forkGate.Unlock() }

// Address is what a forked child passes to Adopt.
func (ix *Index) Address() uintptr { return uintptr(unsafe.Pointer(ix)) }

// Adopt makes an index of one that was open in an ancestor process. A process adopts each only once.
func Adopt(address unsafe.Pointer) (*Index, error) {
	last := (*Index)(address).current.Load()
	if last == nil {
		return nil, ErrClosed
	}
	s := last.state
	defer s.release()
	for _, array := range s.arrays() {
		array.Adopt()
	}
	return newIndex(&s), nil
}
