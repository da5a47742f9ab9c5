package cuda

// #include <stdint.h>
// #include "driver.h"
//
// // A default stream's handle is 1 or 2, which Go must not hold as a pointer.
// static cu_result download_on(cu_context context, void *to, cu_address from, size_t bytes, uintptr_t stream) {
//     return go_cuMemcpyDtoHAsync(context, to, from, bytes, (cu_stream)stream);
// }
// static cu_result wait_on(cu_context context, uintptr_t stream) {
//     return go_cuStreamSynchronize(context, (cu_stream)stream);
// }
import "C"

import "unsafe"

const (
	copyStagingBytes = 2 << 20
	// A gap between two rows that is longer than this takes longer to copy than another call does.
	longestCopiedGap = 64 << 10
)

// Strided describes Count rows of Bytes each in device memory, whose starts are Pitch bytes apart.
type Strided struct {
	Address             uint64
	Count, Bytes, Pitch int
}

func (r Strided) hasLongGaps() bool { return r.Pitch-r.Bytes > longestCopiedGap }

// stagedPitch is how far apart the rows are in pinned memory.
func (r Strided) stagedPitch() int {
	if r.hasLongGaps() {
		return r.Bytes
	}
	return r.Pitch
}

// A CopyStream is a stream with pinned memory, which one thread at a time copies through.
type CopyStream struct {
	exchange *Exchange
	queue    C.cu_stream
	staging  []byte
}

// BorrowStream returns a stream that is the caller's until its Close. So one caller's slow
// kernel never delays another's copy.
func (e *Exchange) BorrowStream() (*CopyStream, error) {
	if s := e.takeIdleStream(); s != nil {
		return s, nil
	}
	var queue C.cu_stream
	result := C.go_cuStreamCreateWithPriority(e.context, &queue, C.kCU_STREAM_NON_BLOCKING, 0)
	s := &CopyStream{exchange: e, queue: queue}
	err := check("cuStreamCreateWithPriority", result)
	if err == nil {
		s.staging, err = allocatePinned(e.context, copyStagingBytes, 0)
	}
	if err != nil {
		s.destroy()
		return nil, err
	}
	return s, nil
}

func (e *Exchange) takeIdleStream() *CopyStream {
	e.streamsLock.Lock()
	defer e.streamsLock.Unlock()
	last := len(e.idleStreams) - 1
	if last < 0 {
		return nil
	}
	s := e.idleStreams[last]
	e.idleStreams = e.idleStreams[:last]
	return s
}

// Close gives the stream back.
func (s *CopyStream) Close() {
	e := s.exchange
	e.streamsLock.Lock()
	defer e.streamsLock.Unlock()
	e.idleStreams = append(e.idleStreams, s)
}

// Handle is the stream's CUstream.
func (s *CopyStream) Handle() uintptr { return uintptr(unsafe.Pointer(s.queue)) }

// destroy ignores errors, which nobody could act on.
func (s *CopyStream) destroy() {
	if s.staging != nil {
		C.go_cuMemFreeHost(s.exchange.context, unsafe.Pointer(&s.staging[0]))
	}
	if s.queue != nil {
		C.go_cuStreamDestroy(s.exchange.context, s.queue)
	}
}

func (s *CopyStream) upload(to uint64, from []byte) error {
	context := s.exchange.context
	staging := unsafe.Pointer(&s.staging[0])
	for done := 0; done < len(from); done += copyStagingBytes {
		bytes := copy(s.staging, from[done:])
		result := C.go_cuMemcpyHtoDAsync(context, C.cu_address(to)+C.cu_address(done), staging, C.size_t(bytes), s.queue)
		if err := check("cuMemcpyHtoDAsync", result); err != nil {
			return err
		}
		if err := check("cuStreamSynchronize", C.go_cuStreamSynchronize(context, s.queue)); err != nil {
			return err
		}
	}
	return nil
}

// download copies on any stream, in pieces that fit the staging: several short rows, or a part of a long one.
func (s *CopyStream) download(to []byte, from Strided, queue uintptr) error {
	if from.Pitch == from.Bytes { // Rows with no gaps are one long row.
		from = Strided{Address: from.Address, Count: 1, Bytes: len(to), Pitch: len(to)}
	}
	rowsAtOnce := 1 + max(copyStagingBytes-from.Bytes, 0)/max(from.stagedPitch(), 1)
	for row := 0; row < from.Count; row += rowsAtOnce {
		for offset := 0; offset < from.Bytes; offset += copyStagingBytes {
			piece := Strided{
				Address: from.Address + uint64(row*from.Pitch+offset),
				Count:   min(rowsAtOnce, from.Count-row),
				Bytes:   min(copyStagingBytes, from.Bytes-offset),
				Pitch:   from.Pitch,
			}
			if err := s.downloadPiece(to[row*from.Bytes+offset:], piece, queue); err != nil {
				return err
			}
		}
	}
	return nil
}

// downloadPiece copies rows that fit the staging: in one call with their gaps, or one by one if those are long.
func (s *CopyStream) downloadPiece(to []byte, from Strided, queue uintptr) error {
	context := s.exchange.context
	copies, bytes := 1, (from.Count-1)*from.Pitch+from.Bytes
	if from.hasLongGaps() {
		copies, bytes = from.Count, from.Bytes
	}
	for i := range copies {
		source := C.cu_address(from.Address) + C.cu_address(i*from.Pitch)
		result := C.download_on(context, unsafe.Pointer(&s.staging[i*bytes]), source, C.size_t(bytes), C.uintptr_t(queue))
		if err := check("cuMemcpyDtoHAsync", result); err != nil {
			return err
		}
	}
	if err := check("cuStreamSynchronize", C.wait_on(context, C.uintptr_t(queue))); err != nil {
		return err
	}
	for row := range from.Count {
		staged := s.staging[row*from.stagedPitch():]
		copy(to[row*from.Bytes:], staged[:from.Bytes])
	}
	return nil
}
