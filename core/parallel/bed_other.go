//go:build !linux

package parallel

import (
	"runtime"
	"sync/atomic"
)

// A bed parks one thread.
type bed struct{ alarm atomic.Pointer[chan struct{}] }

func (b *bed) sleepUnless(ready func() bool) {
	alarm := make(chan struct{})
	b.alarm.Store(&alarm)
	if !ready() {
		<-alarm
	}
}

func (b *bed) isTaken() bool { return b.alarm.Load() != nil }

func (b *bed) wake(...int) {
	if alarm := b.alarm.Swap(nil); alarm != nil {
		close(*alarm)
	}
}

func currentCore() int { return 0 }

func yieldCore() { runtime.Gosched() }
