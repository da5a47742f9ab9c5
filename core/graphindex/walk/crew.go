package walk

import (
	"sync/atomic"
	"time"

	"annpar/core/fault"
	"annpar/core/parallel"
	"annpar/core/simd"
	"annpar/core/tuning"
)

// A crew runs a table's workers on the caller, who leads, and on helpers. The leader walks alone until helpers have
// arrived, so it waits for none that has not started. They then keep their seats until it dismisses them, since the walk may widen.
// If one stalls, the leader leaves it behind and starts again alone, so the crew owns all that a helper reads.
type crew struct {
	table
	job       parallel.Job
	staff     staff
	query     []float32
	encodings encodings
	started   time.Duration
	accepted  int32 // how many helpers have taken the job
	inSession bool  // until the helpers are dismissed
	failure   fault.First

	_       [2 * simd.LineBytes]byte
	arrived atomic.Int32 // helpers, in the order of their seats
	_       [2 * simd.LineBytes]byte
	walks   atomic.Int32 // how many the leader has begun
	seated  atomic.Int32 // how many work, the leader included
	_       [2 * simd.LineBytes]byte

	departed atomic.Int32 // helpers that are done
	_        [2 * simd.LineBytes]byte
}

// dismissed stands in place of the number of walks.
const dismissed = -1

// The leader expands this many nodes of the bottom level alone. Rounds would cost more than steps that small.
var openingNodes = tuning.Int("OPENING_NODES", 2)

// A staff provides a crew's helpers. It is the crew's parallel.Job, unless a Lockstep stands in for that.
type staff interface {
	Open()
	Invite(helpers int)
	Withdraw() (accepted int)
}

func newCrew() *crew {
	c := new(crew)
	c.job.Help, c.staff = c.help, &c.job
	return c
}

// open invites helpers, and makes a plan on the crew's own copy of the query.
func (c *crew) open(r *Request) {
	c.started, c.inSession = parallel.Now(), true
	c.arrived.Store(0)
	c.walks.Store(0)
	c.departed.Store(0)
	if c.abandoned.Load() { // a needless store would take the line from every helper's cache
		c.abandoned.Store(false)
	}
	c.failure.Reset()
	c.staff.Open()
	c.staff.Invite(r.Workers - 1)

	own := *r
	c.query = append(c.query[:0], r.Query...)
	own.Query, own.Progress = c.query, nil
	c.plan.make(&own, &c.encodings)
}

// helperWorkers stay with their threads, and so in their cores' caches.
var helperWorkers = make([]*worker, parallel.CPUs)

// help is what a helper does on accepting the job.
func (c *crew) help(helper int) {
	defer c.departed.Add(1)
	err := fault.Guard(func() error {
		// A worker that panics is not put back, since it may have left marks behind.
		w := helperWorkers[helper]
		helperWorkers[helper] = nil
		if w == nil {
			w = new(worker)
		}
		c.attend(w)
		helperWorkers[helper] = w
		return nil
	})
	if err != nil {
		c.failure.Record(err)
		c.abandoned.Store(true)
	}
}

// attend takes part in each walk until the leader dismisses the crew.
func (c *crew) attend(w *worker) {
	index := c.arrived.Add(1)
	w.forget() // while the leader is still alone
	if !c.awaitWalk(w, 1) || index >= c.seated.Load() {
		return
	}
	err := w.joinWalk(&c.table, int(index))
	for walk := int32(2); err == nil && c.awaitWalk(w, walk); walk++ {
		err = w.widenWalk()
	}
	if err != nil {
		c.abandoned.Store(true)
	}
}

// awaitWalk reports false if the helpers are dismissed first. It has no deadline, since the leader may be reading the worker's memory.
func (c *crew) awaitWalk(w *worker, walk int32) bool {
	ready := func() bool { return c.walks.Load() != walk-1 }
	if w.yield == nil {
		parallel.Await(ready)
	} else {
		for !ready() {
			w.yield()
		}
	}
	return c.walks.Load() != dismissed
}

// isVacant reports whether all helpers have left.
func (c *crew) isVacant() bool { return c.departed.Load() == c.accepted }

func (c *crew) releaseOnceVacant() {
	for !c.isVacant() {
		time.Sleep(time.Millisecond)
	}
	c.release()
}
