package cuda

// #include "driver.h"
// #include "kernels/arguments.h"
import "C"

import (
	"unsafe"

	"annpar/core/ivfindex/lists"
	"annpar/core/simd"
)

// An address is one that kernels can use: in device memory, or in pinned memory of the host.
type address = C.u64

// A room is an amount of both kinds of memory, in bytes.
type room struct{ device, pinned int }

func (r room) holds(other room) bool { return other.device <= r.device && other.pinned <= r.pinned }

// A memory is what a stream works in.
type memory struct {
	scratch      address
	scratchBytes int
	pinned       []byte
}

func (m *memory) room() room { return room{m.scratchBytes, len(m.pinned)} }

// pinnedAddress is where kernels find the pinned memory. A 64-bit process has one space of addresses for both.
func (m *memory) pinnedAddress() address { return address(uintptr(unsafe.Pointer(&m.pinned[0]))) }

// cut takes the first part away.
func (m *memory) cut(r room) memory {
	first := memory{m.scratch, r.device, m.pinned[:r.pinned]}
	*m = memory{m.scratch + address(r.device), m.scratchBytes - r.device, m.pinned[r.pinned:]}
	return first
}

func (d *device) allocate(r room) (memory, error) {
	var scratch C.cu_address
	var pinned unsafe.Pointer
	err := check("cuMemAlloc", C.go_cuMemAlloc(d.context, &scratch, C.size_t(r.device)))
	if err == nil {
		err = check("cuMemHostAlloc", C.go_cuMemHostAlloc(d.context, &pinned, C.size_t(r.pinned), C.kCU_MEMHOSTALLOC_DEVICEMAP))
	}
	m := memory{scratch: address(scratch), scratchBytes: r.device}
	if pinned != nil {
		m.pinned = unsafe.Slice((*byte)(pinned), r.pinned)
	}
	if err != nil { // A call may have allocated before it failed to restore the thread's context.
		d.release(&m)
	}
	return m, err
}

// release frees what allocate gave. It waits for all work on the device.
func (d *device) release(m *memory) {
	if m.pinned != nil {
		C.go_cuMemFreeHost(d.context, unsafe.Pointer(&m.pinned[0]))
	}
	if m.scratch != 0 {
		C.go_cuMemFree(d.context, C.cu_address(m.scratch))
	}
	*m = memory{}
}

func aligned(bytes int) int { return simd.Padded(bytes, lists.UnitBytes) }

// A plan lays arrays out one after another.
type plan struct{ bytes int }

// A part is an array in a plan.
type part[T any] struct{ offset, count int }

func planned[T any](p *plan, count int) part[T] {
	offset := p.bytes
	p.bytes += aligned(count * int(unsafe.Sizeof(*new(T))))
	return part[T]{offset, count}
}

func (p part[T]) at(base address) address { return base + address(p.offset) }

func (p part[T]) in(memory []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory[p.offset:]))), p.count)
}
