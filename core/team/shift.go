package team

import (
	"fmt"
	"sync/atomic"
	"time"
)

// stallTime is how long the last share of a shift can take before its helper has most likely lost its core.
const stallTime = 500 * time.Microsecond

// A Shift is short work that the caller and any helpers who come in time claim shares of.
type Shift struct {
	Work              func(seat int) // the caller has seat 0
	job               Job
	arrived, departed atomic.Int32
	failure           atomic.Pointer[error]
}

// Run does the work on up to some threads, and returns how many seats were taken.
func (s *Shift) Run(threads int) (seated int, err error) {
	if threads < 2 {
		s.Work(0)
		return 1, nil
	}
	if s.job.Help == nil {
		s.job.Help = func(int) {
			defer s.departed.Add(1)
			s.sit(int(s.arrived.Add(1)))
		}
	}
	s.arrived.Store(0)
	s.departed.Store(0)
	s.job.Open()
	s.job.Invite(threads - 1)
	s.sit(0)
	accepted, finished := s.job.Withdraw(), Now()
	for spins := 1; int(s.departed.Load()) < accepted; spins++ {
		// Reading the clock also lets the garbage collector stop this thread, which the helper may be waiting for.
		if spins%256 == 0 && Now()-finished > spinTime {
			time.Sleep(spinTime / 4)
		}
	}
	if waited := Now() - finished; waited > stallTime {
		ReportStall(waited)
	} else if accepted > 0 {
		ReportSuccess()
	}
	if failure := s.failure.Swap(nil); failure != nil {
		err = *failure
	}
	return accepted + 1, err
}

func (s *Shift) sit(seat int) {
	defer func() {
		if cause := recover(); cause != nil {
			err := fmt.Errorf("internal error: %v", cause)
			s.failure.Store(&err)
		}
	}()
	s.Work(seat)
}
