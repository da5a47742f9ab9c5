package parallel

import "time"

// A helper that keeps the caller of a ForkJoin waiting for this long has most likely lost its core.
const stallTime = 500 * time.Microsecond

// A ForkJoin is short work that the caller shares with any helpers who come in time.
type ForkJoin struct {
	// Work claims pieces until none is left, since no helper is sure to come. The caller is worker 0.
	Work func(worker int)
	job  Job
}

// Run does the work on up to some threads, and returns how many took part.
func (f *ForkJoin) Run(threads int) (workers int, err error) {
	if threads < 2 {
		f.Work(0)
		return 1, nil
	}
	if f.job.Help == nil {
		f.job.Help = func(int) { f.workAs(f.job.Arrive()) }
	}
	f.job.Open()
	f.job.Invite(threads - 1)
	f.workAs(0)
	accepted := f.job.Withdraw()

	finished := Now()
	Await(f.job.AllHelpersReturned)
	if waited := Now() - finished; waited > stallTime {
		ReportStall(waited)
	}
	return 1 + accepted, f.job.Err()
}

func (f *ForkJoin) workAs(worker int) {
	f.job.Guard(func() { f.Work(worker) })
}
