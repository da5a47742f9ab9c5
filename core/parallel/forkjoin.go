package parallel

import (
	"sync/atomic"
	"time"

	"annpar/core/fault"
)

// stallTime is how long the last share of a shift can take before its helper has most likely lost its core.
const stallTime = 500 * time.Microsecond

// A ForkJoin is short work that the caller and any helpers who come in time claim shares of.
type ForkJoin struct {
	Work              func(seat int) // the caller has seat 0
	job               Job
	arrived, departed atomic.Int32
	failure           fault.First
}

// Run does the work on up to some threads, and returns how many seats were taken.
func (s *ForkJoin) Run(threads int) (seated int, err error) {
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
	s.failure.Reset()
	s.job.Open()
	s.job.Invite(threads - 1)
	s.sit(0)
	accepted, finished := s.job.Withdraw(), Now()
	Await(func() bool { return int(s.departed.Load()) == accepted })
	if waited := Now() - finished; waited > stallTime {
		ReportStall(waited)
	}
	return accepted + 1, s.failure.Err()
}

func (s *ForkJoin) sit(seat int) {
	s.failure.Record(fault.Guard(func() error {
		s.Work(seat)
		return nil
	}))
}
