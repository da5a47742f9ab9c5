package cuda

// #include "driver.h"
import "C"

import (
	"cmp"
	_ "embed"
	"sync/atomic"
	"unsafe"

	"annpar/core/ivf"
)

//go:embed kernels/all.ptx
var ptx string

type kernel int

const (
	assignKernel kernel = iota
	scoreCentroidsKernel
	insertFlatKernel
	insertProductKernel
	moveKernel
	publishKernel
	scanFlatKernel
	scanProductKernel
	selectKernel
)

var kernelNames = [...]string{
	"assign", "score_centroids", "insert_flat", "insert_product", "move_entries", "publish", "scan_flat", "scan_product", "select_least",
}

const (
	// The scratch of the search streams is at most a quarter of the pool's size, but within these limits for each.
	minScratch, maxScratch = 1 << 20, 50_000_000
	searchStaging          = 1 << 19
	// The insert stream has as much of both, which holds a batch of entries.
	insertScratch = 8 << 20
)

// A device is one index's share of a GPU: its kernels, its streams and its pool.
type device struct {
	GPU
	context   C.cu_context // the primary one, which PyTorch and others use too
	module    C.cu_module
	functions [len(kernelNames)]C.cu_function
	users     atomic.Int32
	// A failure while serving is final: lists may be half changed, and most faults ruin the context anyway.
	failure atomic.Pointer[error]

	poolBytes int64
	started   bool
	memory    C.cu_address   // the pool, and then all scratch
	staging   unsafe.Pointer // pinned
	streams   []*stream      // the insert stream, and then those for searches
	idle      chan *stream
	pool      pool
}

// Open is a core.OpenGPU.
func Open(number, streams int, poolBytes int64) (ivf.Device, error) {
	gpu, err := Describe(number)
	if err != nil {
		return nil, err
	}
	d := &device{GPU: gpu, poolBytes: poolBytes, idle: make(chan *stream, streams)}
	d.users.Store(1)
	if err := d.load(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func cString(text string) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.StringData(text + "\x00")))
}

func (d *device) load() error {
	var context C.cu_context
	if err := check("cuDevicePrimaryCtxRetain", C.go_cuDevicePrimaryCtxRetain(&context, d.handle)); err != nil {
		return err
	}
	var module C.cu_module
	err := check("cuModuleLoadData", C.go_cuModuleLoadData(context, &module, unsafe.Pointer(cString(ptx))))
	d.context, d.module = context, module
	for i := 0; i < len(kernelNames) && err == nil; i++ {
		var function C.cu_function
		err = check("cuModuleGetFunction", C.go_cuModuleGetFunction(context, &function, module, cString(kernelNames[i])))
		d.functions[i] = function
	}
	return err
}

// start makes every allocation that the index will have, since one made later would stall all streams.
func (d *device) start() error {
	if d.started {
		return d.err()
	}
	if err := d.allocate(); err != nil {
		d.free()
		return err
	}
	for _, s := range d.streams[1:] {
		d.idle <- s
	}
	d.started = true
	return nil
}

func (d *device) allocate() error {
	var available, total C.size_t
	var low, high C.int
	err := cmp.Or(
		check("cuMemGetInfo", C.go_cuMemGetInfo(d.context, &available, &total)),
		check("cuCtxGetStreamPriorityRange", C.go_cuCtxGetStreamPriorityRange(d.context, &low, &high)),
	)
	if err != nil {
		return err
	}
	searchers, units := cap(d.idle), int(min(cmp.Or(d.poolBytes, int64(available/2))/ivf.UnitBytes, ivf.MaxUnits))
	scratch := aligned(min(max(units*ivf.UnitBytes/4/searchers, minScratch), maxScratch))
	var memory C.cu_address
	var staging unsafe.Pointer
	err = check("cuMemAlloc", C.go_cuMemAlloc(d.context, &memory, C.size_t(units*ivf.UnitBytes+insertScratch+searchers*scratch)))
	if d.memory = memory; err != nil {
		return err
	}
	err = check("cuMemHostAlloc", C.go_cuMemHostAlloc(d.context, &staging, C.size_t(insertScratch+searchers*searchStaging), 0))
	if d.staging = staging; err != nil {
		return err
	}
	d.pool.start(units)
	next, pinned := d.address(uint32(units)), unsafe.Slice((*byte)(staging), insertScratch+searchers*searchStaging)
	add := func(priority C.int, scratch, staged int) error {
		s := &stream{device: d, scratch: next, scratchBytes: scratch, pinned: pinned[:staged]}
		d.streams, next, pinned = append(d.streams, s), next+address(scratch), pinned[staged:]
		return s.create(priority)
	}
	for err = add(low, insertScratch, insertScratch); err == nil && len(d.streams) <= searchers; {
		err = add(high, scratch, searchStaging)
	}
	return cmp.Or(err, d.streams[0].input.Scratch(insertScratch))
}

// address is where a unit of the pool lies.
func (d *device) address(unit uint32) address { return address(d.memory) + address(unit)*ivf.UnitBytes }

// free undoes as much as allocate has done. Nobody could act on its errors.
func (d *device) free() {
	for _, s := range d.streams {
		s.destroy()
	}
	if d.staging != nil {
		C.go_cuMemFreeHost(d.context, d.staging)
	}
	if d.memory != 0 {
		C.go_cuMemFree(d.context, d.memory)
	}
	d.streams, d.staging, d.memory = nil, nil, 0
}

// Close frees the device once its back ends are closed too.
func (d *device) Close() {
	if d.users.Add(-1) > 0 {
		return
	}
	if d.free(); d.module != nil {
		C.go_cuModuleUnload(d.context, d.module)
	}
	if d.context != nil {
		C.go_cuDevicePrimaryCtxRelease(d.handle)
	}
}

// note records the result of a call that was made while serving.
func (d *device) note(call string, result C.cu_result) {
	if result != 0 {
		err := deviceError("%v. The index keeps its vectors: save it, and load it again", check(call, result))
		d.failure.CompareAndSwap(nil, &err)
	}
}

func (d *device) err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}
