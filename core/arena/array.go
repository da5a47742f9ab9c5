// Package arena provides pointer-free arrays outside the Go heap. They can use
// huge pages, cost the garbage collector nothing, and fail with an error where
// the heap would end the process.
package arena

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync/atomic"
	"unsafe"
)

// ErrNoMemory is wrapped by every failure to allocate.
var ErrNoMemory = errors.New("out of memory")

var inUse atomic.Int64

// InUse is the number of regions that have not been released.
func InUse() int { return int(inUse.Load()) }

// An Array is a view of a region of memory that its copies share. T must hold
// no pointers. The zero value is empty and ready to grow.
type Array[T any] struct {
	Items  []T
	region *region
}

// Shared is what an owner of several arrays does to all of them alike.
type Shared interface {
	Retain()
	Release()
	Trim()
	Adopt()
	Bytes() int
}

// ReleaseAll releases each of some arrays.
func ReleaseAll(arrays []Shared) {
	for _, array := range arrays {
		array.Release()
	}
}

// RetainAll records that a copy was made of each of some arrays.
func RetainAll(arrays []Shared) {
	for _, array := range arrays {
		array.Retain()
	}
}

// BytesOf is the size of some arrays together.
func BytesOf(arrays []Shared) (total int) {
	for _, array := range arrays {
		total += array.Bytes()
	}
	return total
}

// Grow lengthens the view to n items and keeps the old ones. The array grows in
// place if it can. If it moves, other views go on seeing the old memory.
func (a *Array[T]) Grow(n int) error {
	if n <= len(a.Items) {
		return nil
	}
	if a.region == nil || n > len(a.region.memory)/itemBytes[T]() {
		return a.move(n)
	}
	if err := a.region.commit(n * itemBytes[T]()); err != nil {
		return noMemory[T](n, err)
	}
	a.Items = unsafe.Slice(unsafe.SliceData(a.Items), n)
	return nil
}

// Shorten cuts the view to n items, if it has more. Trim can then give back the rest.
func (a *Array[T]) Shorten(n int) { a.Items = a.Items[:min(n, len(a.Items))] }

// Detach moves the items to memory that no other view shares.
func (a *Array[T]) Detach() error { return a.move(len(a.Items)) }

// move copies the items to a new region of n items, with room to grow.
func (a *Array[T]) move(n int) error {
	moved, err := allocate[T](n, newGrowableRegion)
	if err != nil {
		return err
	}
	copyInPieces(AsBytes(moved.Items), AsBytes(a.Items))
	a.Release()
	*a = moved
	return nil
}

// copyInPieces lets the garbage collector stop the thread now and then. All others would wait for one long copy.
func copyInPieces(to, from []byte) {
	const pieceBytes = 1 << 20
	for len(from) > pieceBytes {
		copy(to, from[:pieceBytes])
		to, from = to[pieceBytes:], from[pieceBytes:]
		runtime.Gosched()
	}
	copy(to, from)
}

// Regrow is Reserve that keeps the first items, and at least doubles the room if it has to allocate.
func (a *Array[T]) Regrow(kept, n int) error {
	if n <= len(a.Items) {
		return nil
	}
	var larger Array[T]
	if err := larger.Reserve(max(n, 2*len(a.Items))); err != nil {
		return err
	}
	copy(larger.Items, a.Items[:kept])
	a.Release()
	*a = larger
	return nil
}

// Reserve makes sure of at least n items, and exactly n if there were none. If it has to allocate, the old items
// are lost and the new ones are zero. Pages cost nothing until they are touched.
func (a *Array[T]) Reserve(n int) error {
	if n <= len(a.Items) {
		return nil
	}
	n = max(n, 2*len(a.Items))
	a.Release()
	var err error
	*a, err = allocate[T](n, newFixedRegion)
	return err
}

// maxBytes lies far past any real memory, and leaves room to multiply a size without overflow.
const maxBytes = math.MaxInt / 16

// allocate makes the first view of a new region of n items.
func allocate[T any](n int, newRegion func(size int) (*region, error)) (Array[T], error) {
	if n == 0 {
		return Array[T]{}, nil
	}
	if n > maxBytes/itemBytes[T]() {
		return Array[T]{}, noMemory[T](n, errors.New("beyond the address space"))
	}
	r, err := newRegion(n * itemBytes[T]())
	if err != nil {
		return Array[T]{}, noMemory[T](n, err)
	}
	r.views.Store(1)
	inUse.Add(1)
	return Cast[T](Array[byte]{r.memory, r}, n), nil
}

// MapFile maps n bytes of a file. Changes to them stay in this process.
func MapFile(descriptor int, offset int64, n int) (Array[byte], error) {
	return allocate[byte](n, func(size int) (*region, error) { return newFileRegion(descriptor, offset, size) })
}

// Cast hands an array of bytes over to a view of its first n items of another type.
func Cast[T any](a Array[byte], n int) Array[T] {
	used := a.Items[:n*itemBytes[T]()]
	first := (*T)(unsafe.Pointer(unsafe.SliceData(used)))
	return Array[T]{Items: unsafe.Slice(first, n), region: a.region}
}

// AsBytes is the memory of some items.
func AsBytes[T any](items []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(items))), len(items)*itemBytes[T]())
}

// Adopt makes this the only view of a region that was inherited through a fork,
// and whose bookkeeping lies in the heap of the parent's copy of the library.
func (a *Array[T]) Adopt() {
	if a.region != nil {
		a.region = a.region.adopted(a.Bytes())
		a.region.views.Store(1)
		inUse.Add(1)
	}
}

func noMemory[T any](n int, cause error) error {
	megabytes := float64(n) * float64(itemBytes[T]()) / 1e6
	return fmt.Errorf("%w: cannot allocate %.0f MB: %v", ErrNoMemory, megabytes, cause)
}

func itemBytes[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// Retain records that a copy of the array was made, which must be released too.
func (a *Array[T]) Retain() {
	if a.region != nil {
		a.region.views.Add(1)
	}
}

// Release empties the view. The memory goes back with the last view.
func (a *Array[T]) Release() {
	if a.region != nil {
		viewsLeft := a.region.views.Add(-1)
		if viewsLeft == 0 {
			a.region.free()
			inUse.Add(-1)
		}
	}
	*a = Array[T]{}
}

// IsLive reports whether some view still holds the memory. It is safe on a copy that was not retained.
func (a Array[T]) IsLive() bool { return a.region != nil && a.region.views.Load() > 0 }

// IsViewOf reports whether two arrays share their memory, or both have none.
func (a Array[T]) IsViewOf(other Array[T]) bool { return a.region == other.region }

// Trim gives back the memory past this view. No search may be using a longer one.
func (a *Array[T]) Trim() {
	if a.region != nil {
		a.region.trim(a.Bytes())
	}
}

// Bytes is the size of the items.
func (a *Array[T]) Bytes() int { return len(a.Items) * itemBytes[T]() }
