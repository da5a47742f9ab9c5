package parallel

import (
	"errors"
	"sync"
	"sync/atomic"

	"annpar/core/fault"
)

// ErrCancelled is returned by work whose Progress was cancelled.
var ErrCancelled = errors.New("cancelled")

// Progress lets another thread watch and cancel long work. It may be nil.
type Progress struct {
	Done   atomic.Int64
	Cancel atomic.Int64
	// A caller that cannot cancel sets Brief. Long upkeep is then put off, and PutOff says so.
	Brief, PutOff int64
	// Alarm is set by the write that leaves a pool nearly full.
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

// A Budget is what long work may use, and how it is watched.
type Budget struct {
	Threads int
	*Progress
	// Urgent work is brief, as one query is. It runs on the helpers, who start sooner than new threads do.
	Urgent bool
}

// Uncancellable is the budget for a short step that must not stop halfway.
func (b Budget) Uncancellable() Budget { return Budget{Threads: b.Threads} }

// For calls body on pieces of [0, n) of at most grain, which the threads claim
// in order. It stops at an error, a panic or a cancellation, and returns that.
// worker is below b.Threads, and no two running calls share it.
func (b Budget) For(n, grain int, body func(worker, start, end int) error) error {
	var next atomic.Int64
	var failure fault.First
	claimPieces := func(worker int) error {
		for failure.Err() == nil {
			start := int(next.Add(int64(grain))) - grain
			if start >= n {
				break
			}
			if err := b.Err(); err != nil {
				return err
			}
			if err := body(worker, start, min(start+grain, n)); err != nil {
				return err
			}
		}
		return nil
	}
	threads := min(b.Threads, (n+grain-1)/grain)
	work := func(worker int) {
		failure.Record(fault.Guard(func() error { return claimPieces(worker) }))
	}
	if b.Urgent && threads > 1 {
		noteDemand(int64(Now()))
		shift := ForkJoin{Work: work}
		_, err := shift.Run(threads)
		failure.Record(err)
		return failure.Err()
	}
	var others sync.WaitGroup
	for worker := 1; worker < threads; worker++ {
		others.Go(func() {
			Enter()
			defer Leave()
			work(worker)
		})
	}
	work(0)
	others.Wait()
	return failure.Err()
}
