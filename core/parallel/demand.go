package parallel

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Concurrent callers share the cores. This file counts them, so that each asks for no more helpers than its share.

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
	crowdedUntil atomic.Int64 // when crowd is forgotten
	lastAsked    atomic.Int64 // when a call last wanted helpers
	readyUntil   atomic.Int64 // helpers that have had a job stay awake until then
)

// Enter records that the calling thread takes up a core, until it calls Leave.
func Enter() {
	threads := working.Add(1)
	if threads <= 1 {
		return
	}
	now := int64(Now())
	if threads >= crowd.Load() || now > crowdedUntil.Load() {
		crowd.Store(threads)
		crowdedUntil.Store(now + int64(crowdMemory))
	}
}

// Leave ends an Enter.
func Leave() { working.Add(-1) }

// GiveWay lets a thread that waits for this core have it, if there have been other callers of late. The kernel
// often wakes a search on a writer's core, and leaves it waiting there even though another core is idle.
func GiveWay() {
	until := crowdedUntil.Load()
	wasCrowdedLately := until > 0 && int64(Now()-time.Second) < until
	if wasCrowdedLately {
		yieldCore()
	}
}

// SpareCores is how many cores a thread that has entered may ask helpers onto:
// its share of those that no other caller or process is using. Work too short to repay a
// wake-up gets them only in a series of calls, whose next finds the helpers awake.
func SpareCores(repaysWakeUp bool) int {
	now := int64(Now())
	callers := max(working.Load(), 1)
	inSeries := noteDemand(now)
	if !repaysWakeUp && !inSeries {
		return 0
	}
	if now < crowdedUntil.Load() {
		callers = max(callers, crowd.Load())
	}
	freeCores := CPUs - busyCores(time.Duration(now))
	return max(freeCores/int(callers)-1, 0)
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
