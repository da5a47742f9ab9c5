package cuda

// #include "driver.h"
import "C"

import (
	_ "embed"
	"sync"
	"sync/atomic"
	"unsafe"

	"annpar/core/ivfindex/lists"
)

//go:embed kernels/all.ptx
var ptx string

type kernel int

const (
	assignKernel kernel = iota
	insertFlatKernel
	insertProductKernel
	moveKernel
	publishKernel
	rankOneKernel
	scoreCentroidsKernel
	chooseListsKernel
	dealTasksKernel
	scanFlatKernel
	scanProductKernel
	settleKernel
)

var kernelNames = [...]string{
	"assign", "insert_flat", "insert_product", "move_entries", "publish",
	"rank_one", "score_centroids", "choose_lists", "deal_tasks", "scan_flat", "scan_product", "settle",
}

var (
	// This holds a batch of entries.
	insertRoom = room{device: 8 << 20, pinned: 8 << 20}
	// This holds a few searches of usual size.
	searchRoom = room{device: 2 << 20, pinned: 1 << 19}
)

// Larger searches take turns on so many streams, whose memory grows as they need.
const bulkStreams = 2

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
	memory    memory     // of all streams but those in bulk
	streams   []*stream  // the insert stream, those for searches, and those in bulk
	inserting sync.Mutex // held by whichever has the insert stream: the writer, or upkeep beside it
	idle      chan *stream
	bulk      chan *stream
	pool      pool
}

// Open is a core.OpenGPU.
func Open(number, streams int, poolBytes int64) (lists.Device, error) {
	gpu, err := Describe(number)
	if err != nil {
		return nil, err
	}
	d := &device{GPU: gpu, poolBytes: poolBytes, idle: make(chan *stream, streams), bulk: make(chan *stream, bulkStreams)}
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

// start makes the streams and the pool, on first use.
func (d *device) start() error {
	if d.started {
		return d.Err()
	}
	err := d.createStreams()
	if err == nil {
		err = d.pool.start(d, d.poolBytes)
	}
	if err != nil {
		d.free()
		return err
	}
	for _, s := range d.streams[1:] {
		if s.isBulk {
			d.bulk <- s
		} else {
			d.idle <- s
		}
	}
	d.started = true
	return nil
}

// createStreams gives single searches the higher priority, so that their blocks go before those of inserts and batches.
func (d *device) createStreams() (err error) {
	var low, high C.int
	if err := check("cuCtxGetStreamPriorityRange", C.go_cuCtxGetStreamPriorityRange(d.context, &low, &high)); err != nil {
		return err
	}
	searchers := cap(d.idle)
	d.memory, err = d.allocate(room{insertRoom.device + searchers*searchRoom.device, insertRoom.pinned + searchers*searchRoom.pinned})
	if err != nil {
		return err
	}
	rest := d.memory
	for i := range 1 + searchers + bulkStreams {
		s, priority := &stream{device: d}, low
		switch {
		case i == 0:
			s.memory = rest.cut(insertRoom)
		case i <= searchers:
			s.memory, priority = rest.cut(searchRoom), high
		default:
			s.isBulk = true
		}
		d.streams = append(d.streams, s)
		if err := s.create(priority); err != nil {
			return err
		}
	}
	return nil
}

// free undoes as much as start has done. Nobody could act on its errors.
func (d *device) free() {
	for _, s := range d.streams {
		s.destroy()
	}
	d.streams = nil
	d.release(&d.memory)
	d.pool.free()
}

// Close frees the device once its back ends are closed too.
func (d *device) Close() {
	if d.users.Add(-1) > 0 {
		return
	}
	d.free()
	if d.module != nil {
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

// Err is the failure that has ended the use of the device, if any.
func (d *device) Err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}
