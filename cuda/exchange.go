package cuda

// #include "driver.h"
import "C"

import (
	"sync"
	"unsafe"
)

// An Exchange copies other libraries' arrays from one GPU, and hands them results there.
// It belongs to no index, and lasts as long as the process, since results can too.
type Exchange struct {
	context C.cu_context

	streamsLock sync.Mutex // guards idleStreams
	idleStreams []*CopyStream

	slabLock sync.Mutex  // guards slab, and the counts of every slab
	slab     *resultSlab // the one that new buffers come from
}

var (
	exchangesLock sync.Mutex // guards exchanges
	exchanges     = map[int]*Exchange{}
)

// ExchangeOf returns the Exchange of the GPU with this number.
func ExchangeOf(number int) (*Exchange, error) {
	exchangesLock.Lock()
	defer exchangesLock.Unlock()
	if e := exchanges[number]; e != nil {
		return e, nil
	}
	if _, err := Count(); err != nil {
		return nil, err
	}
	var handle C.int
	if err := check("cuDeviceGet", C.go_cuDeviceGet(&handle, C.int(number))); err != nil {
		return nil, err
	}
	var context C.cu_context
	if err := check("cuDevicePrimaryCtxRetain", C.go_cuDevicePrimaryCtxRetain(&context, handle)); err != nil {
		return nil, err
	}
	exchanges[number] = &Exchange{context: context}
	return exchanges[number], nil
}

// Locate returns the number of the GPU that has an address.
func Locate(at uint64) (int, error) {
	if _, err := Count(); err != nil {
		return 0, err
	}
	var number C.int
	result := C.go_cuPointerGetAttribute(unsafe.Pointer(&number), C.kCU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, C.cu_address(at))
	if err := check("cuPointerGetAttribute", result); err != nil {
		return 0, deviceError("no GPU is known to have the address %#x: %v", at, err)
	}
	return int(number), nil
}

// Download copies rows to the host, one after another with no gaps. It first waits for the work that is
// queued on the CUstream `after`, unless that is 0.
func (e *Exchange) Download(to []byte, from Strided, after uintptr) error {
	return e.withStream(func(s *CopyStream) error {
		if after == 0 {
			after = s.Handle()
		}
		return s.download(to, from, after)
	})
}

// Upload copies bytes to a new Buffer. They are there when it returns, so any stream may read them.
func (e *Exchange) Upload(from []byte) (*Buffer, error) {
	buffer, err := e.newBuffer(len(from))
	if err != nil {
		return nil, err
	}
	err = e.withStream(func(s *CopyStream) error { return s.upload(buffer.Address, from) })
	if err != nil {
		buffer.Close()
		return nil, err
	}
	return buffer, nil
}

func (e *Exchange) withStream(work func(*CopyStream) error) error {
	s, err := e.BorrowStream()
	if err != nil {
		return err
	}
	if err := work(s); err != nil {
		s.destroy() // A copy may still be queued, and would overwrite the next user's bytes.
		return err
	}
	s.Close()
	return nil
}
