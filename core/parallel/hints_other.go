//go:build !amd64

package parallel

import "unsafe"

// Relax tells the processor that this thread is spinning, where that helps.
func Relax() {}

// PrefetchForWrite starts to take a cache line from the other cores that hold it, where it can.
func PrefetchForWrite(unsafe.Pointer) {}
