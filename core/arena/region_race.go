//go:build race

package arena

import (
	"errors"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// The race detector watches only the Go heap, so that is where regions go.
type region struct {
	memory []byte
	views  atomic.Int32
}

const heapLimit = 4 << 30

// HasMappingsToSpare reports whether files should still be mapped.
func HasMappingsToSpare() bool { return true }

func newFixedRegion(size int) (*region, error) {
	if size > heapLimit {
		return nil, errors.New("too large for the heap")
	}
	const leastBytes = 64 // The heap does not align a smaller object to a cache line.
	return &region{memory: make([]byte, max(size, leastBytes))}, nil
}

func newGrowableRegion(size int) (*region, error) { return newFixedRegion(2 * size) }

func newFileRegion(descriptor int, offset int64, size int) (*region, error) {
	r, err := newFixedRegion(size)
	if err != nil {
		return nil, err
	}
	_, err = unix.Pread(descriptor, r.memory[:size], offset)
	return r, err
}

func (r *region) adopted(int) *region { return &region{memory: r.memory} }

func (r *region) commit(int) error { return nil }

func (r *region) trim(int) {}

// free writes to the memory, so that a use after it is reported as a race.
func (r *region) free() {
	for i := range r.memory {
		r.memory[i] = 0xA5
	}
}
