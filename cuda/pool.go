package cuda

// #include "driver.h"
import "C"

import (
	"errors"
	"sync"
	"unsafe"

	"annpar/core/arena"
	"annpar/core/ivfindex/lists"
	"annpar/core/simd"
)

// The pool's memory grows by a quarter at a time, but by no more than this unless more is needed at once.
const mostGrowth = 1 << 30

// A pool is the memory for all lists and models on a device. All its addresses are reserved at the start, and
// memory is mapped to them as the lists grow. So nothing moves, and searches go on meanwhile.
type pool struct {
	device   *device
	base     address
	bytes    int64 // the limit
	granule  int   // memory is mapped in multiples of this
	reserved int   // the limit, rounded up to that

	lock      sync.Mutex // guards the rest
	space     lists.Space
	chunks    []int // the size of each mapping
	mapped    int   // their sum
	isStarved bool  // the device has refused to add to it
}

// start reserves the addresses for up to limit bytes. A limit of 0 stands for most of the free memory.
func (p *pool) start(d *device, limit int64) error {
	var available, total, granule C.size_t
	if err := check("cuMemGetInfo", C.go_cuMemGetInfo(d.context, &available, &total)); err != nil {
		return err
	}
	if limit == 0 {
		limit = int64(available - available/8)
	}
	limit = min(limit, int64(total))
	units := min(limit/lists.UnitBytes, lists.MaxUnits)
	p.device = d
	p.bytes = units * lists.UnitBytes
	p.space = lists.NewSpace(int(units))

	if err := check("cuMemGetAllocationGranularity", C.go_cuMemGetAllocationGranularity(d.context, &granule, p.properties(), 0)); err != nil {
		return err
	}
	p.granule = int(granule)
	p.reserved = simd.Padded(int(p.bytes), p.granule)
	var base C.cu_address
	err := check("cuMemAddressReserve", C.go_cuMemAddressReserve(d.context, &base, C.size_t(p.reserved), 0, 0, 0))
	p.base = address(base)
	return err
}

func (p *pool) properties() *C.struct_CUmemAllocationProp_st {
	properties := &C.cu_memory_properties{
		_type:         C.kCU_MEM_ALLOCATION_TYPE_PINNED,
		location_type: C.kCU_MEM_LOCATION_TYPE_DEVICE,
		device:        p.device.handle,
	}
	return (*C.struct_CUmemAllocationProp_st)(unsafe.Pointer(properties))
}

// address is where a unit lies.
func (p *pool) address(unit uint32) address { return p.base + address(unit)*lists.UnitBytes }

func (p *pool) take(units int, mayUseSpare bool) (lists.Extent, error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	taken, fits := p.space.Take(units, mayUseSpare)
	if !fits {
		return lists.Extent{}, p.space.Usage().Full(units)
	}
	end := (int(taken.Start) + units) * lists.UnitBytes
	if !mayUseSpare { // The device may run out before the limit, so the spare part gets its memory ahead of time.
		withSpare := int(p.space.Usage().WithSpare())
		end = min(max(end, withSpare), p.reserved)
	}
	err := p.cover(end)
	if err == nil {
		return taken, nil
	}
	p.space.Give(taken)
	if errors.Is(err, arena.ErrNoMemory) {
		p.isStarved = true
		err = p.usageOf(p.space.Usage().Used).Full(units)
	}
	return lists.Extent{}, err
}

// usage is that of some bytes in the pool.
func (p *pool) usage(used int64) lists.Usage {
	p.lock.Lock()
	defer p.lock.Unlock()
	return p.usageOf(used)
}

// usageOf is usage for a caller who holds the lock.
func (p *pool) usageOf(used int64) lists.Usage {
	if p.isStarved {
		return lists.Usage{Used: used, Capacity: max(int64(p.mapped), 1), IsStarved: true}
	}
	return lists.Usage{Used: used, Capacity: p.bytes}
}

func (p *pool) give(e lists.Extent) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.space.Give(e)
}

// cover makes sure that the first bytes have memory.
func (p *pool) cover(bytes int) error {
	if bytes <= p.mapped {
		return nil
	}
	needed := simd.Padded(bytes-p.mapped, p.granule)
	growth := simd.Padded(min(p.mapped/4, mostGrowth), p.granule)
	ahead := min(growth, p.reserved-p.mapped)
	err := p.extend(max(needed, ahead))
	if errors.Is(err, arena.ErrNoMemory) && needed < ahead {
		return p.extend(needed)
	}
	return err
}

// extend maps so many more bytes of memory.
func (p *pool) extend(bytes int) error {
	context := p.device.context
	at := C.cu_address(p.base) + C.cu_address(p.mapped)
	size := C.size_t(bytes)
	var handle C.cu_memory_handle
	err := check("cuMemCreate", C.go_cuMemCreate(context, &handle, size, p.properties(), 0))
	if handle != 0 {
		defer C.go_cuMemRelease(context, handle) // The memory lasts for as long as it is mapped.
	}
	if err != nil {
		return err
	}
	err = check("cuMemMap", C.go_cuMemMap(context, at, size, 0, handle, 0))
	if err == nil {
		err = p.allowAccess(at, size)
	}
	if err != nil {
		C.go_cuMemUnmap(context, at, size)
		return err
	}
	p.chunks = append(p.chunks, bytes)
	p.mapped += bytes
	p.isStarved = false
	return nil
}

// allowAccess lets the device read and write memory that has just been mapped.
func (p *pool) allowAccess(at C.cu_address, size C.size_t) error {
	access := &C.cu_memory_access{
		location_type: C.kCU_MEM_LOCATION_TYPE_DEVICE,
		device:        p.device.handle,
		flags:         C.kCU_MEM_ACCESS_FLAGS_PROT_READWRITE,
	}
	description := (*C.struct_CUmemAccessDesc_st)(unsafe.Pointer(access))
	return check("cuMemSetAccess", C.go_cuMemSetAccess(p.device.context, at, size, description, 1))
}

// free undoes as much as start and take have done. No work may be queued.
func (p *pool) free() {
	if p.base == 0 {
		return
	}
	at := C.cu_address(p.base)
	for _, bytes := range p.chunks {
		C.go_cuMemUnmap(p.device.context, at, C.size_t(bytes))
		at += C.cu_address(bytes)
	}
	C.go_cuMemAddressFree(p.device.context, C.cu_address(p.base), C.size_t(p.reserved))
	p.base = 0
	p.chunks = nil
	p.mapped = 0
}
