package walk

import (
	"sync/atomic"
	"time"

	"annpar/core/parallel"
	"annpar/core/simd"
)

// A sharedWalk puts the workers of one query on threads: the caller's, which leads, and those of helpers.
//
// The leader walks alone until helpers have arrived, so it waits for none that has not started. They stay
// until it dismisses them, since the walk may widen. If one stalls, the leader leaves it behind and starts
// again alone. So the sharedWalk, and not the leader, owns all that a helper reads.
type sharedWalk struct {
	sharedState
	pool      helperPool
	query     []float32
	encodings encodings
	started   time.Duration
	isOpen    bool // until the helpers are dismissed

	_       cachePadding
	job     parallel.Job
	_       cachePadding
	walks   atomic.Int32 // how many the leader has begun: the first, and then one for each widening
	working atomic.Int32 // how many workers it has dealt to, itself included
	_       cachePadding
}

// cachePadding keeps what different threads write on different cache lines, which processors load in pairs.
type cachePadding [2 * simd.LineBytes]byte

// dismissed stands in place of the number of walks.
const dismissed = -1

// A helperPool provides the helpers. It is the walk's parallel.Job, unless a Lockstep stands in for that.
type helperPool interface {
	Open()
	Invite(helpers int)
	Withdraw() (accepted int)
}

func newSharedWalk() *sharedWalk {
	sw := new(sharedWalk)
	sw.job.Help = sw.help
	sw.pool = &sw.job
	return sw
}

// open invites helpers, and makes a plan on its own copy of the query.
func (sw *sharedWalk) open(r *Request) {
	sw.started = parallel.Now()
	sw.isOpen = true
	sw.walks.Store(0)
	if sw.abandoned.Load() { // a needless store would take the line from every helper's cache
		sw.abandoned.Store(false)
	}
	sw.pool.Open()
	sw.pool.Invite(r.Workers - 1)

	sw.query = append(sw.query[:0], r.Query...)
	own := *r
	own.Query = sw.query
	own.Progress = nil
	sw.plan.make(&own, &sw.encodings)
}

// helperWorkers stay with their threads, and so in their cores' caches.
var helperWorkers = make([]*worker, parallel.CPUs)

// help is what a helper does on accepting the job.
func (sw *sharedWalk) help(helper int) {
	finished := sw.job.Guard(func() {
		// A worker that panics is not put back, since its visited set may not be clear.
		w := helperWorkers[helper]
		helperWorkers[helper] = nil
		if w == nil {
			w = new(worker)
		}
		sw.attend(w)
		helperWorkers[helper] = w
	})
	if !finished {
		sw.abandoned.Store(true)
	}
}

// attend takes part in each walk until the leader dismisses the helpers.
func (sw *sharedWalk) attend(w *worker) {
	index := sw.job.Arrive()
	w.forget() // while the leader is still alone
	if !sw.awaitFirstWalk(w, index) {
		return
	}
	err := w.joinWalk(&sw.sharedState, index)
	for walk := int32(2); err == nil && sw.awaitWalk(w, walk); walk++ {
		err = w.widenWalk()
	}
	if err != nil {
		sw.abandoned.Store(true)
	}
}

// awaitFirstWalk reports false if the helpers are dismissed first, or if this one has come too late to be dealt to.
func (sw *sharedWalk) awaitFirstWalk(w *worker, index int) bool {
	return sw.awaitWalk(w, 1) && index < int(sw.working.Load())
}

// awaitWalk reports false if the helpers are dismissed first. It has no deadline, since the leader may be reading the worker's memory.
func (sw *sharedWalk) awaitWalk(w *worker, walk int32) bool {
	ready := func() bool { return sw.walks.Load() != walk-1 }
	if w.yield == nil {
		parallel.Await(ready)
	} else {
		w.yieldUntil(ready)
	}
	return sw.walks.Load() != dismissed
}

// releaseOnceVacant frees the memory when the last helper has left.
func (sw *sharedWalk) releaseOnceVacant() {
	for !sw.job.AllHelpersReturned() {
		time.Sleep(time.Millisecond)
	}
	sw.release()
}
