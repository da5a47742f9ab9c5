//go:build !linux

package parallel

import (
	"runtime"
	"sync/atomic"
)

// A parker puts one thread to sleep, and lets others wake it.
type parker struct{ alarm atomic.Pointer[chan struct{}] }

// parkUnless sleeps until wake is called, unless ready is true already.
func (p *parker) parkUnless(ready func() bool) {
	alarm := make(chan struct{})
	p.alarm.Store(&alarm)
	if !ready() {
		<-alarm
	}
}

func (p *parker) isParked() bool { return p.alarm.Load() != nil }

func (p *parker) wake(...int) {
	alarm := p.alarm.Swap(nil)
	if alarm != nil {
		close(*alarm)
	}
}

func currentCore() int { return 0 }

func yieldCore() { runtime.Gosched() }
