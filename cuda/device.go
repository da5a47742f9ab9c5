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

// A kernel is an index into kernelNames.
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
	// The insert stream has room for a batch of entries.
	insertRoom = room{device: 8 << 20, pinned: 8 << 20}
	// A search stream has room for a few searches of usual size.
	searchRoom = room{device: 2 << 20, pinned: 1 << 19}
)

// Larger searches take turns on so many bulk streams, whose memory grows as they need.
const bulkStreams = 2

// A device is one index's share of a GPU: its kernels, its streams and its pool.
type device struct {
	GPU
	context   C.cu_context // the primary one, which PyTorch and others use too
	module    C.cu_module
	functions [len(kernelNames)]C.cu_function
	users     atomic.Int32 // the index, and each back end
	// A failure while serving is final: lists may be half changed, and most faults ruin the context anyway.
	failure atomic.Pointer[error]

	poolBytes int64
	started   bool
	memory    memory       // of all but the bulk streams
	streams   []*stream    // the insert stream, the search streams and the bulk streams
	inserting sync.Mutex   // held by whichever has the insert stream: the writer, or upkeep beside it
	idle      chan *stream // the search streams that are free
	bulk      chan *stream // the bulk streams that are free
	pool      pool
}

func (d *device) insertStream() *stream { return d.streams[0] }

// Open loads the kernels on the GPU with a number. It is a core.OpenGPU.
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

// cString is a copy of some text that ends in a zero. It lies in Go's heap, so it needs no freeing.
func cString(text string) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.StringData(text + "\x00")))
}

// load takes the context and loads the kernels. If it fails, Close frees what it has got.
func (d *device) load() error {
	// cgo lets C write to local variables, but not into a struct that holds Go pointers.
	var context C.cu_context
	if err := check("cuDevicePrimaryCtxRetain", C.go_cuDevicePrimaryCtxRetain(&context, d.handle)); err != nil {
		return err
	}
	d.context = context
	var module C.cu_module
	result := C.go_cuModuleLoadData(context, &module, unsafe.Pointer(cString(ptx)))
	d.module = module
	if err := check("cuModuleLoadData", result); err != nil {
		return err
	}
	for i, name := range kernelNames {
		var function C.cu_function
		if err := check("cuModuleGetFunction", C.go_cuModuleGetFunction(context, &function, module, cString(name))); err != nil {
			return err
		}
		d.functions[i] = function
	}
	return nil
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
	d.memory, err = d.allocate(room{
		device: insertRoom.device + searchers*searchRoom.device,
		pinned: insertRoom.pinned + searchers*searchRoom.pinned,
	})
	if err != nil {
		return err
	}
	rest := d.memory
	for i := range 1 + searchers + bulkStreams {
		s := &stream{device: d}
		priority := low
		switch {
		case i == 0:
			s.memory = rest.cut(insertRoom)
		case i <= searchers:
			s.memory = rest.cut(searchRoom)
			priority = high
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
	remaining := d.users.Add(-1)
	if remaining > 0 {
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

// note records the first failure among the calls that are made while serving.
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
