package parallel

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// spinTime is how long an idle helper stays awake at least. Waking one takes tens of
	// microseconds, which a loop of queries should pay only once.
	spinTime = 200 * time.Microsecond
	// An idle helper that has been off its core for this long has found other work there.
	lostCoreTime = 500 * time.Microsecond
	// An idle helper looks at its mailbox this many times, and then offers its core to other threads.
	pollsPerYield = 512
)

// A Job is work that helpers may join. Help must not panic.
type Job struct {
	Help     func(helper int) // helper is below CPUs, and stands for one thread
	invited  []*helper
	accepted int
}

// taken fills the mailbox of a helper that is at work.
var taken = new(Job)

type helper struct {
	mailbox atomic.Pointer[Job]
	bed     bed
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

// Open begins a new round of invitations. No Help of the last round may be running.
func (j *Job) Open() { j.accepted = 0 }

// Invite offers the job to idle helpers until n have been asked. It never
// waits, and a helper may come late or not at all.
func (j *Job) Invite(n int) {
	var sleeper *helper
	for i := 0; i < len(helpers) && len(j.invited) < n; i++ {
		h := &helpers[i]
		// A load first would make two cache misses of one, and the caller takes them one after another.
		if !h.mailbox.CompareAndSwap(nil, j) {
			continue
		}
		j.invited = append(j.invited, h)
		h.started.Do(func() { go h.serve(i) })
		if h.bed.isTaken() {
			h.called.Store(true)
			sleeper = h
		}
	}
	// A wake-up takes microseconds, so the caller makes only one and the helpers make the rest.
	if sleeper != nil {
		callersCore.Store(int32(currentCore()))
		sleeper.wakeIfCalled()
	}
}

// Withdraw takes back the offers not yet taken up. It returns how many were
// in this round: that is how often Help is called.
func (j *Job) Withdraw() int {
	for _, h := range j.invited {
		if h.mailbox.Load() != j || !h.mailbox.CompareAndSwap(j, nil) {
			j.accepted++
		}
	}
	j.invited = j.invited[:0]
	return j.accepted
}

func (h *helper) wakeIfCalled() {
	if h.called.Load() && h.called.Swap(false) {
		h.bed.wake(currentCore(), int(callersCore.Load()))
	}
}

func (h *helper) serve(index int) {
	for {
		job := h.spinForJob(index)
		if job == nil {
			h.sleep()
		} else if h.mailbox.CompareAndSwap(job, taken) {
			job.Help(index)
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
		if index >= CPUs-callers-busyCores(now) {
			break
		}
	}
	return nil
}

// sleep lasts until the helper is called. It then wakes the others that have been called.
func (h *helper) sleep() {
	h.bed.sleepUnless(func() bool { return h.mailbox.Load() != nil })
	h.called.Store(false)
	for i := range helpers {
		helpers[i].wakeIfCalled()
	}
}
