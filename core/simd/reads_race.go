//go:build race

package simd

import (
	"runtime"
	"unsafe"
)

// noteReads tells the race detector of two whole rows at once. The loops over them are
// go:norace, since a call for each value would take most of the tests' time.
func noteReads[T any](query, row []T) {
	for _, values := range [...][]T{query, row[:len(query)]} {
		runtime.RaceReadRange(unsafe.Pointer(unsafe.SliceData(values)), len(values)*int(unsafe.Sizeof(values[0])))
	}
}
