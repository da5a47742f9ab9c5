package parallel

import (
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestForCoversEachIndexOnce(t *testing.T) {
	for _, budget := range []Budget{{Threads: 1}, {Threads: 2}, {Threads: 7}, {Threads: 7, Urgent: true}} {
		for _, n := range []int{0, 1, 9, 1000} {
			counts, busy := make([]int, n), make([]atomic.Bool, budget.Threads)
			err := budget.For(n, 4, func(worker, start, end int) error {
				if busy[worker].Swap(true) {
					t.Errorf("two calls share worker %d", worker)
				}
				defer busy[worker].Store(false)
				for i := start; i < end; i++ {
					counts[i]++
				}
				return nil
			})
			for i, count := range counts {
				if count != 1 || err != nil {
					t.Fatalf("index %d of %d was covered %d times (%v)", i, n, count, err)
				}
			}
		}
	}
}

func TestForStops(t *testing.T) {
	const endless = 1 << 60
	progress := new(Progress)
	for want, stop := range map[string]func() error{
		"failed":    func() error { return errors.New("failed") },
		"panicked":  func() error { panic("panicked") },
		"cancelled": func() error { progress.Cancel.Store(1); return nil },
	} {
		for _, urgent := range []bool{false, true} {
			progress.Cancel.Store(0)
			err := Budget{Threads: 4, Progress: progress, Urgent: urgent}.For(endless, 1, func(_, start, _ int) error {
				if start == 100 {
					return stop()
				}
				return nil
			})
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw that %s", what)
		}
	}
}

func TestHelpIsCalledAsOftenAsWithdrawSays(t *testing.T) {
	if CPUs < 2 {
		t.Skip("one CPU has no helpers")
	}
	var calls atomic.Int64
	var accepted int64
	job := Job{Help: func(int) { calls.Add(1) }}
	for round := range 300 {
		job.Open()
		job.Invite(CPUs)
		if round%10 == 0 {
			readyUntil.Store(0)
			time.Sleep(2 * spinTime) // so that some rounds have to wake a helper
			eventually(t, "a helper came", func() bool { job.Invite(CPUs); return calls.Load() > accepted })
		}
		accepted += int64(job.Withdraw())
		eventually(t, "every helper left", job.AllHelpersReturned)
		if calls.Load() != accepted {
			t.Fatalf("%d acceptances led to %d calls", accepted, calls.Load())
		}
		if round%10 == 9 {
			time.Sleep(5 * spinTime)
		}
	}
}

func TestHelpersWakeEachOtherAndSleepAfterASeries(t *testing.T) {
	asleep := func() bool {
		for i := range helpers {
			if !helpers[i].parker.isParked() {
				return false
			}
		}
		return true
	}
	for range 3 {
		noteDemand(int64(Now()))
		var came atomic.Int64
		job := Job{Help: func(int) { came.Add(1) }}
		job.Invite(CPUs)
		eventually(t, "all helpers came", func() bool { return int(came.Load()) == len(job.invited) })
		job.Withdraw()
		eventually(t, "all helpers slept", asleep)
	}
}

func TestOnlyASeriesOfCallsKeepsHelpersReady(t *testing.T) {
	defer readyUntil.Store(0)
	defer lastAsked.Store(0)
	first := int64(Now() + time.Hour)
	if noteDemand(first) || readyUntil.Load() > first {
		t.Error("a lone call counts as a series")
	}
	second := first + int64(readyTime/2)
	inSeries := noteDemand(second)
	if ready := time.Duration(readyUntil.Load() - second); !inSeries || ready <= 0 || ready > 100*time.Millisecond {
		t.Errorf("after a second call, helpers stay ready for %v", ready)
	}
}

func TestFewerCoresAreSpareInACrowdOrAfterAStall(t *testing.T) {
	for range CPUs {
		Enter()
	}
	if spare := SpareCores(true); spare != 0 {
		t.Errorf("%d cores are spare with a caller on each", spare)
	}
	for range CPUs {
		Leave()
	}
	eventually(t, "the cores came free", func() bool { return SpareCores(true) == CPUs-1 })

	before := Now()
	ReportStall(time.Millisecond)
	defer lastShortage.Store(nil)
	if spare := SpareCores(true); spare > max(CPUs-2, 0) && Now() < before+shortestRest {
		t.Errorf("%d cores are spare right after a stall", spare)
	}
}

// A caller that spins must let the collector stop it, or a helper that allocates never
// finishes. Signals cannot be relied on for that, so `make test` runs this without them too.
func TestAForkJoinOutlastsACollection(t *testing.T) {
	var helping atomic.Bool
	forkJoin := ForkJoin{Work: func(worker int) {
		for worker == 0 && CPUs > 1 && !helping.Load() {
			time.Sleep(time.Millisecond)
		}
		if worker > 0 {
			helping.Store(true)
			time.Sleep(10 * time.Millisecond)
			runtime.GC()
			panic("planted")
		}
	}}
	if workers, err := forkJoin.Run(min(CPUs, 2)); workers != min(CPUs, 2) || (err != nil) != (workers > 1) {
		t.Errorf("%d workers took part: %v", workers, err)
	}
}
