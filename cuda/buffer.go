package cuda

// #include "driver.h"
import "C"

import "annpar/core/simd"

const (
	// DLPack asks for this alignment.
	bufferAlignment = 256
	// A slab has room for this many buffers like its first, within these limits.
	buffersInSlab              = 16
	minSlabBytes, maxSlabBytes = 16 << 20, 256 << 20
)

// A resultSlab is one allocation, from which buffers are cut in order.
//
// A consumer may close a buffer while its kernels are still queued, on streams that nobody has named.
// So no byte of a slab is used twice. The slab is freed whole, and the driver waits for the device's
// queued work before it unmaps it. An explicit wait for the device would ruin another thread's graph capture.
type resultSlab struct {
	start       uint64
	bytes, used int
	holders     int // its open buffers, and the Exchange while it cuts from this slab
}

// A Buffer is device memory that holds results for another library.
type Buffer struct {
	Address  uint64
	exchange *Exchange
	slab     *resultSlab
}

func (e *Exchange) newBuffer(bytes int) (*Buffer, error) {
	bytes = simd.Padded(max(bytes, 1), bufferAlignment)
	e.slabLock.Lock()
	buffer, full, err := e.cut(bytes)
	e.slabLock.Unlock()
	if full != nil {
		e.release(full)
	}
	return buffer, err
}

// cut needs the lock. If it starts a new slab, it returns the full one too, for the caller to release.
func (e *Exchange) cut(bytes int) (buffer *Buffer, full *resultSlab, err error) {
	if e.slab == nil || e.slab.used+bytes > e.slab.bytes {
		fresh, err := e.allocateSlab(bytes)
		if err != nil {
			return nil, nil, err
		}
		full = e.slab
		e.slab = fresh
	}
	buffer = &Buffer{Address: e.slab.start + uint64(e.slab.used), exchange: e, slab: e.slab}
	e.slab.used += bytes
	e.slab.holders++
	return buffer, full, nil
}

func (e *Exchange) allocateSlab(firstBuffer int) (*resultSlab, error) {
	bytes := min(buffersInSlab*firstBuffer, maxSlabBytes)
	bytes = max(bytes, minSlabBytes, firstBuffer)
	start, err := allocateOnDevice(e.context, bytes)
	if err != nil {
		return nil, err
	}
	return &resultSlab{start: uint64(start), bytes: bytes, holders: 1}, nil
}

// release frees a slab that has lost its last holder. It does that outside the lock, since it waits for the device.
func (e *Exchange) release(slab *resultSlab) {
	e.slabLock.Lock()
	slab.holders--
	unused := slab.holders == 0
	e.slabLock.Unlock()
	if unused {
		C.go_cuMemFree(e.context, C.cu_address(slab.start))
	}
}

// Close may be called while queued work still reads the buffer.
func (b *Buffer) Close() { b.exchange.release(b.slab) }
