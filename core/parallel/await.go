package parallel

import "time"

const (
	// briefTime is more than a thread needs to take a step, unless it has lost its core.
	briefTime = 20 * time.Microsecond
	// A thread that has waited for longTime sleeps between its tries.
	longTime = time.Millisecond
	// A thread that spins reads the clock once in so many tries.
	spinsPerClockRead = 64
)

// AwaitBriefly spins until ready, and reports false if that takes more than some microseconds.
func AwaitBriefly(ready func() bool) bool { return Spin(briefTime, ready) }

// Spin keeps the core until ready, and reports false if that takes longer than a limit.
func Spin(limit time.Duration, ready func() bool) bool {
	var deadline time.Duration
	for spins := 1; !ready(); spins++ {
		Relax()
		if spins%spinsPerClockRead != 0 {
			continue
		}
		// Reading the clock also lets the garbage collector stop this thread, which the other may be waiting for.
		now := Now()
		if deadline == 0 {
			deadline = now + limit
		}
		if now > deadline {
			return false
		}
	}
	return true
}

// Await waits for another thread, which may need this core to go on.
func Await(ready func() bool) {
	start := Now()
	for !AwaitBriefly(ready) {
		if Now()-start > longTime {
			time.Sleep(spinTime / 4)
		} else {
			yieldCore()
		}
	}
}
