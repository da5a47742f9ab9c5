package main

// /* The wheel's linker, zig, takes -wrap with one dash only. */
// #cgo LDFLAGS: -Wl,-wrap=crosscall2 -Wl,-wrap=pthread_create -Wl,-wrap=mmap -Wl,-wrap=free
// #include "annpar.h"
// #include "host.h"
import "C"

import (
	"sync/atomic"
	"time"
)

// Package syscall has raised the limit on open files by now, and the host did not ask for that.
func init() { C.restore_file_limit() }

// signalDelay is the longest that a long call holds a signal back.
const signalDelay = 20 * time.Millisecond

// passSignals delivers the signals that the caller would take, until stop is called.
// A call blocks them, so a program with one thread could otherwise not be interrupted.
func passSignals(progress *C.annpar_progress) (stop func()) {
	if progress != nil && progress.brief != 0 {
		return func() {}
	}
	mask := C.callers_signal_mask()
	var stopped atomic.Bool
	timer := time.AfterFunc(signalDelay, func() {
		for !stopped.Load() {
			C.deliver_pending_signals(mask)
			time.Sleep(signalDelay)
		}
	})
	return func() {
		stopped.Store(true)
		timer.Stop()
	}
}
