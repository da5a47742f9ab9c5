// Package parallel runs work on several threads: Budget.For for long loops, and a
// persistent team of helpers for work too short to wait for a thread to wake.
package parallel

import (
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"
)

// CPUs is how many the process may use, by its affinity and cgroup quota at start-up.
var CPUs = countCPUs()

// pretendedCPUs lets tests have a team of any size: -ldflags=-X=annpar/core/parallel.pretendedCPUs=32.
var pretendedCPUs string

// countCPUs ignores the variable GOMAXPROCS, which is often set for the sake of other programs.
func countCPUs() int {
	if pretended, err := strconv.Atoi(pretendedCPUs); err == nil {
		runtime.GOMAXPROCS(pretended)
		return pretended
	}
	if os.Getenv("GOMAXPROCS") != "" {
		chosen := runtime.GOMAXPROCS(0)
		defer runtime.GOMAXPROCS(chosen)
		runtime.SetDefaultGOMAXPROCS()
	}
	return runtime.GOMAXPROCS(0)
}

var epoch = time.Now()

// Now reads a monotonic clock.
func Now() time.Duration { return time.Since(epoch) }

// crowdMemory bridges the gaps between the calls of concurrent callers,
// during which their cores only look free.
const crowdMemory = 20 * time.Millisecond

// readyTime is how long helpers stay awake after a call, if it came within that time of the one before.
var readyTime = chooseReadyTime()

// chooseReadyTime keeps spinning short under a CPU quota, where it uses up time that
// other work needs, and the kernel then stops the whole process.
func chooseReadyTime() time.Duration {
	if CPUs < runtime.NumCPU() {
		return 2 * spinTime
	}
	return 90 * time.Millisecond
}

var (
	working      atomic.Int32 // threads between Enter and Leave
	crowd        atomic.Int32 // the most that were, lately
	crowdedUntil atomic.Int64
	lastAsked    atomic.Int64
	readyUntil   atomic.Int64 // helpers that have had a job stay awake until then
)

// Enter records that the calling thread takes up a core, until it calls Leave.
func Enter() {
	if n := working.Add(1); n > 1 {
		if now := int64(Now()); n >= crowd.Load() || now > crowdedUntil.Load() {
			crowd.Store(n)
			crowdedUntil.Store(now + int64(crowdMemory))
		}
	}
}

// Leave ends an Enter.
func Leave() { working.Add(-1) }

// GiveWay lets a thread that waits for this core have it, if there have been other callers of late. The kernel
// often wakes a search on a writer's core, and leaves it waiting there even though another core is idle.
func GiveWay() {
	if until := crowdedUntil.Load(); until > 0 && int64(Now()-time.Second) < until {
		yieldCore()
	}
}

// SpareCores is how many cores a thread that has entered may ask helpers onto:
// its share of those that no other caller or process is using. Work too short to repay a
// wake-up gets them only in a series of calls, whose next finds the helpers awake.
func SpareCores(repaysWakeUp bool) int {
	now, callers := int64(Now()), max(working.Load(), 1)
	inSeries := noteDemand(now)
	if !repaysWakeUp && !inSeries {
		return 0
	}
	if now < crowdedUntil.Load() {
		callers = max(callers, crowd.Load())
	}
	return max((CPUs-busyCores(time.Duration(now)))/int(callers)-1, 0)
}

// noteDemand records that a call wants helpers. If it is one of a series, it keeps them ready for the next and reports true.
func noteDemand(now int64) (inSeries bool) {
	last := lastAsked.Swap(now)
	if last == 0 || now-last > int64(readyTime) {
		return false
	}
	readyUntil.Store(now + int64(readyTime))
	return true
}
