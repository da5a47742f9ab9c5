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
	scratch      address // on the device
	scratchBytes int
	pinned       []byte // on the host, where the device can reach it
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

// allocateOnDevice allocates device memory. If it fails it has allocated none.
func allocateOnDevice(context C.cu_context, bytes int) (C.cu_address, error) {
	var start C.cu_address
	if err := check("cuMemAlloc", C.go_cuMemAlloc(context, &start, C.size_t(bytes))); err != nil {
		if start != 0 { // The call allocated, and then failed to restore the thread's context.
			C.go_cuMemFree(context, start)
		}
		return 0, err
	}
	return start, nil
}

// allocatePinned is allocateOnDevice for pinned memory.
func allocatePinned(context C.cu_context, bytes int, flags C.unsigned) ([]byte, error) {
	var start unsafe.Pointer
	if err := check("cuMemHostAlloc", C.go_cuMemHostAlloc(context, &start, C.size_t(bytes), flags)); err != nil {
		if start != nil {
			C.go_cuMemFreeHost(context, start)
		}
		return nil, err
	}
	return unsafe.Slice((*byte)(start), bytes), nil
}

// allocate gets both kinds of memory, or neither.
func (d *device) allocate(r room) (memory, error) {
	scratch, err := allocateOnDevice(d.context, r.device)
	if err != nil {
		return memory{}, err
	}
	m := memory{scratch: address(scratch), scratchBytes: r.device}
	m.pinned, err = allocatePinned(d.context, r.pinned, C.kCU_MEMHOSTALLOC_DEVICEMAP)
	if err != nil {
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

// planned adds an array of count items to a plan.
func planned[T any](p *plan, count int) part[T] {
	offset := p.bytes
	p.bytes += aligned(count * int(unsafe.Sizeof(*new(T))))
	return part[T]{offset, count}
}

// at is the array's address, if the plan begins at base.
func (p part[T]) at(base address) address { return base + address(p.offset) }

// in is the array itself, if the plan begins with some memory of the host.
func (p part[T]) in(memory []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory[p.offset:]))), p.count)
}
