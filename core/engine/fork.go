package engine

import "sync"

// forkGate is shared by the writers that are changing memory which a published version shows.
var forkGate sync.RWMutex

// Unforked runs a short change to shared memory so that no fork sees half of it.
func Unforked(change func()) {
	forkGate.RLock()
	defer forkGate.RUnlock()
	change()
}

// TryUnforked is Unforked for a change that can fail.
func TryUnforked(change func() error) (err error) {
	Unforked(func() { err = change() })
	return err
}

// BeforeFork waits until every index is whole, and keeps them so until AfterFork.
func BeforeFork() { forkGate.Lock() }

// AfterFork is called in the parent.
func AfterFork() { forkGate.Unlock() }
