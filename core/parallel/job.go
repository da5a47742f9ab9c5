package parallel

import (
	"sync/atomic"

	"annpar/core/fault"
)

// A Job is work that idle helpers may join. Its caller never waits for a helper that has not started.
//
// In one round, the caller calls Open and Invite, does its own part, and calls Withdraw.
// It may change what the helpers read, or open the next round, once AllHelpersReturned is true.
type Job struct {
	// Help is a helper's part. It must not panic, so it does its work inside Guard.
	// Its argument is the index of the helper's thread, from 0 to CPUs-1.
	Help func(helper int)

	invited  []*helper
	accepted int // how many invitations were taken up before they were withdrawn

	arrived, departed atomic.Int32
	failure           fault.First
}

// Open begins a new round. No Help of the last round may be running.
func (j *Job) Open() {
	j.accepted = 0
	j.arrived.Store(0)
	j.departed.Store(0)
	j.failure.Reset()
}

// Invite offers the job to idle helpers until n have been asked. It never
// waits, and a helper may come late or not at all.
func (j *Job) Invite(n int) {
	var sleeper *helper
	for i := 0; i < len(helpers) && len(j.invited) < n; i++ {
		h := &helpers[i]
		// Loading the mailbox before the swap would cost a second cache miss for each helper.
		wasIdle := h.mailbox.CompareAndSwap(nil, j)
		if !wasIdle {
			continue
		}
		j.invited = append(j.invited, h)
		h.started.Do(func() { go h.serve(i) })
		if h.parker.isParked() {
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

// Arrive gives a helper its number as a worker in this round. The first gets 1, since the caller is worker 0.
func (j *Job) Arrive() (worker int) { return int(j.arrived.Add(1)) }

// Arrived is how many helpers have called Arrive in this round.
func (j *Job) Arrived() int { return int(j.arrived.Load()) }

// Guard runs one worker's part. If that panics, it keeps the panic for Err and reports false.
func (j *Job) Guard(work func()) (finished bool) {
	err := fault.Guard(func() error {
		work()
		return nil
	})
	j.failure.Record(err)
	return err == nil
}

// Err is a panic that Guard has caught in this round, or nil.
func (j *Job) Err() error { return j.failure.Err() }

// Withdraw takes back the invitations that are still open. It returns how many
// were taken up in this round, which is how often Help is called.
func (j *Job) Withdraw() int {
	for _, h := range j.invited {
		withdrawn := h.mailbox.Load() == j && h.mailbox.CompareAndSwap(j, nil)
		if !withdrawn {
			j.accepted++
		}
	}
	j.invited = j.invited[:0]
	return j.accepted
}

// AllHelpersReturned reports whether every call of Help has returned. It must follow Withdraw.
func (j *Job) AllHelpersReturned() bool { return int(j.departed.Load()) == j.accepted }
