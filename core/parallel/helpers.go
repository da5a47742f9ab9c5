package parallel

import (
	"sync"
	"sync/atomic"
	"time"
)

// The process has a helper thread for each CPU but one. A caller invites a helper by putting a Job
// in its mailbox. An idle helper polls that mailbox for a while, and then sleeps until it is called.

const (
	// spinTime is how long an idle helper stays awake at least. Waking one takes tens of
	// microseconds, which a loop of queries should pay only once.
	spinTime = 200 * time.Microsecond
	// An idle helper that has been off its core for this long has found other work there.
	lostCoreTime = 500 * time.Microsecond
	// An idle helper looks at its mailbox this many times, and then offers its core to other threads.
	pollsPerYield = 512
)

// taken fills the mailbox of a helper that is at work.
var taken = new(Job)

type helper struct {
	mailbox atomic.Pointer[Job] // nil while it is idle, then a job on offer, and then taken
	parker  parker
	called  atomic.Bool // it sleeps, and whoever clears this has to wake it
	started sync.Once
	jobs    atomic.Int64
	_       [128]byte // keeps mailboxes on separate cache lines
}

var helpers = make([]helper, max(CPUs-1, 0))

// callersCore is where the last thread ran that woke helpers for a job.
var callersCore atomic.Int32

// JobsDone counts the times that a helper has joined a job.
func JobsDone() (count int64) {
	for i := range helpers {
		count += helpers[i].jobs.Load()
	}
	return count
}

func (h *helper) wakeIfCalled() {
	if !h.called.Load() { // a needless swap would take the line from the helper's cache
		return
	}
	isOursToWake := h.called.Swap(false)
	if isOursToWake {
		h.parker.wake(currentCore(), int(callersCore.Load()))
	}
}

// serve is the life of a helper.
func (h *helper) serve(index int) {
	for {
		job := h.spinForJob(index)
		if job == nil {
			h.sleep()
			continue
		}
		accepted := h.mailbox.CompareAndSwap(job, taken) // the caller may have withdrawn it
		if accepted {
			job.Help(index)
			job.departed.Add(1)
			h.jobs.Add(1)
			h.mailbox.Store(nil)
		}
	}
}

// spinForJob returns nil once no job is expected soon, or the core is wanted for other work.
func (h *helper) spinForJob(index int) *Job {
	now := Now()
	deadline := max(now+spinTime, time.Duration(readyUntil.Load()))
	for now < deadline {
		for range pollsPerYield {
			if job := h.mailbox.Load(); job != nil {
				return job
			}
			Relax()
		}
		before := Now()
		yieldCore()
		now = Now()
		if now-before > lostCoreTime {
			ReportStall(now - before)
			break
		}
		callers := max(int(working.Load()), 1)
		freeCores := CPUs - callers - busyCores(now)
		if index >= freeCores {
			break
		}
	}
	return nil
}

// sleep lasts until the helper is called. It then wakes the others that have been called.
func (h *helper) sleep() {
	h.parker.parkUnless(func() bool { return h.mailbox.Load() != nil })
	h.called.Store(false)
	for i := range helpers {
		helpers[i].wakeIfCalled()
	}
}
