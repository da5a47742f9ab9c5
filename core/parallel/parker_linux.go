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

// A parker puts one thread to sleep, and lets others wake it. A futex wakes it in half the time of a channel.
//
// Left to itself, the kernel often wakes a thread on the waker's own core, above
// all in a virtual machine, where it is of no use. So the waker bars that core.
type parker struct {
	asleep atomic.Uint32 // the futex

	lock   sync.Mutex  // guards the rest
	thread int         // the kernel's id of the parked thread, or 0
	cores  unix.CPUSet // the thread's own affinity
	barred bool        // whether a waker has changed that
}

// parkUnless sleeps until wake is called, unless ready is true already.
func (p *parker) parkUnless(ready func() bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	p.saveAffinity()
	defer p.restoreAffinity()

	p.asleep.Store(1)
	for p.asleep.Load() == 1 && !ready() {
		unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&p.asleep)), futexWaitPrivate, 1, 0, 0, 0)
	}
	p.asleep.Store(0)
}

func (p *parker) saveAffinity() {
	p.lock.Lock()
	defer p.lock.Unlock()
	if err := unix.SchedGetaffinity(0, &p.cores); err == nil {
		p.thread = unix.Gettid()
	}
}

func (p *parker) restoreAffinity() {
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.barred {
		_ = unix.SchedSetaffinity(0, &p.cores)
	}
	p.thread = 0
	p.barred = false
}

func (p *parker) isParked() bool { return p.asleep.Load() == 1 }

// wake wakes the thread on any core but some that are busy.
func (p *parker) wake(busyCores ...int) {
	if p.isParked() {
		p.bar(busyCores)
		p.asleep.Store(0)
		unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&p.asleep)), futexWakePrivate, 1)
	}
}

// bar keeps the parked thread off some cores until it has woken.
func (p *parker) bar(cores []int) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.thread == 0 {
		return
	}
	others := p.cores
	for _, core := range cores {
		others.Clear(core)
	}
	if err := unix.SchedSetaffinity(p.thread, &others); err == nil {
		p.barred = true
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
