package parallel

import (
	"errors"
	"sync/atomic"
)

// ErrCancelled is returned by work whose Progress was cancelled.
var ErrCancelled = errors.New("cancelled")

// Progress lets another thread watch and cancel long work. It may be nil.
type Progress struct {
	Done   atomic.Int64
	Cancel atomic.Int64
	// A caller that cannot cancel sets Brief. Long upkeep is then put off, and PutOff says so.
	Brief, PutOff int64
	// Alarm is set by a write that leaves a pool nearly full.
	Alarm int64
}

// Postpones reports whether long upkeep has to be put off, and records that it was.
func (p *Progress) Postpones() bool {
	if p == nil || p.Brief == 0 {
		return false
	}
	p.PutOff = 1
	return true
}

// BeginWrite forgets what an earlier write has put off, since a caller may use one Progress for many.
func (p *Progress) BeginWrite() {
	if p != nil {
		p.PutOff = 0
	}
}

// HasPutOff reports whether Postpones has said yes.
func (p *Progress) HasPutOff() bool { return p != nil && p.PutOff != 0 }

// Advance counts n more rows as done.
func (p *Progress) Advance(n int) {
	if p != nil {
		p.Done.Add(int64(n))
	}
}

// Err is ErrCancelled once Cancel has been set.
func (p *Progress) Err() error {
	if p != nil && p.Cancel.Load() != 0 {
		return ErrCancelled
	}
	return nil
}
