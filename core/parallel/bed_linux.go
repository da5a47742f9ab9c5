package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	futexWaitPrivate = 128
	futexWakePrivate = 129
)

// A bed parks one thread. A futex wakes it in half the time of a channel.
//
// Left to itself, the kernel often wakes a thread on the waker's own core, above
// all in a virtual machine, where it is of no use. So the waker bars that core.
type bed struct {
	asleep atomic.Uint32
	lock   sync.Mutex // guards the rest
	thread int
	cores  unix.CPUSet // the thread's own affinity
	barred bool
}

func (b *bed) sleepUnless(ready func() bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	b.lock.Lock()
	if unix.SchedGetaffinity(0, &b.cores) == nil {
		b.thread = unix.Gettid()
	}
	b.lock.Unlock()

	b.asleep.Store(1)
	for b.asleep.Load() == 1 && !ready() {
		unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.asleep)), futexWaitPrivate, 1, 0, 0, 0)
	}
	b.asleep.Store(0)

	b.lock.Lock()
	defer b.lock.Unlock()
	if b.barred {
		_ = unix.SchedSetaffinity(0, &b.cores)
	}
	b.thread, b.barred = 0, false
}

func (b *bed) isTaken() bool { return b.asleep.Load() == 1 }

// wake wakes the thread on any core but some that are busy.
func (b *bed) wake(busyCores ...int) {
	if b.isTaken() {
		b.bar(busyCores)
		b.asleep.Store(0)
		unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.asleep)), futexWakePrivate, 1)
	}
}

func (b *bed) bar(cores []int) {
	b.lock.Lock()
	defer b.lock.Unlock()
	if b.thread == 0 {
		return
	}
	others := b.cores
	for _, core := range cores {
		others.Clear(core)
	}
	if unix.SchedSetaffinity(b.thread, &others) == nil {
		b.barred = true
	}
}

// currentCore is the one that this thread runs on, or 0 if the kernel does not say.
func currentCore() int {
	var core uint32
	unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0)
	return int(core)
}

// yieldCore lets any other thread that wants this core have it.
func yieldCore() { unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
