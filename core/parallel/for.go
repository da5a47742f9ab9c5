package parallel

import (
	"sync"
	"sync/atomic"

	"annpar/core/fault"
)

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
		forkJoin := ForkJoin{Work: work}
		_, err := forkJoin.Run(threads)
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
