package team

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	futexWaitPrivate = 128
	futexWakePrivate = 129
)

// A bed parks one thread. A futex wakes it in half the time of a channel.
type bed struct{ asleep atomic.Uint32 }

func (b *bed) sleepUnless(ready func() bool) {
	b.asleep.Store(1)
	for b.asleep.Load() == 1 && !ready() {
		unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.asleep)), futexWaitPrivate, 1, 0, 0, 0)
	}
	b.asleep.Store(0)
}

func (b *bed) wake() {
	if b.asleep.Load() == 1 && b.asleep.Swap(0) == 1 {
		unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.asleep)), futexWakePrivate, 1)
	}
}

// yieldCore lets any other thread that wants this core have it.
func yieldCore() { unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
