// Package parallel runs work on several threads: Budget.For for long loops, and a
// pool of helper threads for work too short to wait for a thread to wake.
package parallel

import (
	"os"
	"runtime"
	"strconv"
	"time"
)

// CPUs is how many the process may use, by its affinity and cgroup quota at start-up.
var CPUs = countCPUs()

// pretendedCPUs lets tests have any number of helpers: -ldflags=-X=annpar/core/parallel.pretendedCPUs=32.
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
