// Command capi is built with -buildmode=c-shared. It implements annpar.h by
// translating arguments and errors to and from package core.
//
// annpar.h says what each export does. Most run their body through guard or with, which return its value, or
// a negative status and a message. Those that may take long also call passSignals, so that they can be interrupted.
package main

// #include "annpar.h"
import "C"

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"annpar/core"
	"annpar/core/indexfile"
	"annpar/core/parallel"
	"annpar/core/store"
)

func main() {}

// A call from C needs one of the scheduler's processors. With only one for each
// CPU, a search would queue behind a build's threads or a spinning helper.
func init() {
	const processorsPerCPU, spareProcessors = 2, 16
	runtime.GOMAXPROCS(processorsPerCPU*parallel.CPUs + spareProcessors)
}

// handles maps the numbers that C holds to Go objects.
var (
	handles    sync.Map
	lastHandle atomic.Uint64
)

// lookUp finds nothing for a handle that is closed, or that is of another type.
func lookUp[T any](handle C.uint64_t) (object *T, found bool) {
	value, _ := handles.Load(uint64(handle))
	object, found = value.(*T)
	return object, found
}

// newHandle keeps an object for C until annpar_close.
func newHandle[T any](object *T) C.uint64_t {
	handle := lastHandle.Add(1)
	handles.Store(handle, object)
	return C.uint64_t(handle)
}

// guard runs the body of an export. A panic must not end the host process.
func guard(message *C.char, body func() (int, error)) C.int64_t {
	return guardReading(nil, message, body)
}

// guardReading is guard for a body that may read a mapped file.
func guardReading(mapping *indexfile.Mapping, message *C.char, body func() (int, error)) C.int64_t {
	var value int
	err := mapping.Guard(func() (err error) {
		value, err = body()
		return err
	})
	if err != nil {
		return fail(err, message)
	}
	return C.int64_t(value)
}

// with is guard for a call on a handle. It passes the handle's object to the body.
func with[T any](handle C.uint64_t, message *C.char, body func(*T) (int, error)) C.int64_t {
	object, found := lookUp[T](handle)
	if !found {
		return fail(core.ErrClosed, message)
	}
	var mapping *indexfile.Mapping
	if owner, ok := any(object).(interface{ Mapping() *indexfile.Mapping }); ok {
		mapping = owner.Mapping()
	}
	return guardReading(mapping, message, func() (int, error) { return body(object) })
}

// statuses has the status for each kind of error.
var statuses = map[error]C.int64_t{
	core.ErrInvalid:       C.ANNPAR_INVALID,
	core.ErrUnknownID:     C.ANNPAR_UNKNOWN_ID,
	core.ErrNoMemory:      C.ANNPAR_NO_MEMORY,
	core.ErrCancelled:     C.ANNPAR_CANCELLED,
	core.ErrCorrupt:       C.ANNPAR_CORRUPT,
	core.ErrDevice:        C.ANNPAR_DEVICE,
	core.ErrBusy:          C.ANNPAR_BUSY,
	core.ErrPoolFull:      C.ANNPAR_POOL_FULL,
	store.ErrFilterClosed: C.ANNPAR_INVALID,
}

// fail writes an error's text to the caller's message, if there is one, and returns its status.
func fail(err error, message *C.char) C.int64_t {
	if message != nil {
		writeString(message, C.ANNPAR_MESSAGE_BYTES, err.Error())
	}
	for kind, status := range statuses {
		if errors.Is(err, kind) {
			return status
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return C.ANNPAR_SYSTEM - C.int64_t(errno)
	}
	return C.ANNPAR_INTERNAL
}

// writeString writes as much of a text as fits in room bytes with its closing zero.
func writeString(to *C.char, room int, text string) {
	buffer := view[byte](to, C.int64_t(room))
	length := copy(buffer[:room-1], text)
	buffer[length] = 0
}

// view is a caller's array as a slice, without a copy. NULL gives nil.
func view[T, CType any](first *CType, n C.int64_t) []T {
	if first == nil {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(first)), n)
}

// progressOf needs no copy, since both types have the same layout.
func progressOf(progress *C.annpar_progress) *core.Progress {
	return (*core.Progress)(unsafe.Pointer(progress))
}

func writeOptions(threads C.int64_t, progress *C.annpar_progress) core.WriteOptions {
	return core.WriteOptions{Threads: int(threads), Progress: progressOf(progress)}
}
