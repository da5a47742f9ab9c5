package parallel

import "unsafe"

// Relax tells the processor that this thread is spinning, so that the other thread on its core runs at full speed.
func Relax()

// PrefetchForWrite starts to take a cache line from the other cores that hold it.
//
//go:noescape
func PrefetchForWrite(line unsafe.Pointer)
