package fault

import (
	"errors"
	"sync/atomic"
)

// First keeps the first error of work that threads share. A panic takes the place of any other.
type First struct{ err atomic.Pointer[error] }

// Record notes an error, which may be nil.
func (f *First) Record(err error) {
	if err == nil {
		return
	}
	kept := new(err)
	if errors.Is(err, ErrPanic) {
		f.err.Store(kept)
		return
	}
	f.err.CompareAndSwap(nil, kept)
}

// Err is the error that was kept, or nil.
func (f *First) Err() error {
	if err := f.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Reset forgets the error.
func (f *First) Reset() { f.err.Store(nil) }
