package cuda

// #include "driver.h"
// #include "kernels/arguments.h"
import "C"

import (
	"unsafe"

	"annpar/core/arena"
	"annpar/core/ivf"
	"annpar/core/simd"
)

// An address is one in device memory.
type address = C.u64

func aligned(bytes int) int { return simd.Padded(bytes, ivf.UnitBytes) }

// A stream queues work for one thread at a time. After a failure of its device it does nothing, and wait says why.
type stream struct {
	*device
	queue C.cu_stream
	done  C.cu_event

	pinned []byte
	staged int // how much of pinned the queued copies may be using

	scratch      address
	scratchBytes int
	loan         ivf.Extent

	input, output arena.Array[byte]
}

func (s *stream) create(priority C.int) error {
	var queue C.cu_stream
	var done C.cu_event
	err := check("cuStreamCreateWithPriority", C.go_cuStreamCreateWithPriority(s.context, &queue, C.kCU_STREAM_NON_BLOCKING, priority))
	if err == nil {
		err = check("cuEventCreate", C.go_cuEventCreate(s.context, &done, C.kCU_EVENT_BLOCKING_SYNC|C.kCU_EVENT_DISABLE_TIMING))
	}
	s.queue, s.done = queue, done
	return err
}

func (s *stream) destroy() {
	if s.queue != nil {
		C.go_cuStreamSynchronize(s.context, s.queue)
		C.go_cuStreamDestroy(s.context, s.queue)
	}
	if s.done != nil {
		C.go_cuEventDestroy(s.context, s.done)
	}
	s.input.Release()
	s.output.Release()
}

// wait returns once all that was queued is complete.
func (s *stream) wait() error {
	if s.err() == nil {
		s.note("cuEventRecord", C.go_cuEventRecord(s.context, s.done, s.queue))
		s.note("cuEventSynchronize", C.go_cuEventSynchronize(s.context, s.done))
	}
	if s.err() == nil {
		s.staged = 0
	}
	return s.err()
}

// stage returns pinned memory for the first part of a copy, or nil after a failure.
func (s *stream) stage(bytes int) []byte {
	bytes = min(bytes, len(s.pinned))
	if s.staged+bytes > len(s.pinned) && s.wait() != nil || s.err() != nil {
		return nil
	}
	s.staged += aligned(bytes)
	return s.pinned[s.staged-aligned(bytes):][:bytes]
}

func (s *stream) upload(to address, data []byte) {
	for len(data) > 0 && s.err() == nil {
		if part := s.stage(len(data)); part != nil {
			data = data[copy(part, data):]
			s.note("cuMemcpyHtoDAsync", C.go_cuMemcpyHtoDAsync(s.context, C.cu_address(to), unsafe.Pointer(&part[0]), C.size_t(len(part)), s.queue))
			to += address(len(part))
		}
	}
}

// download waits for the stream.
func (s *stream) download(data []byte, from address) error {
	for len(data) > 0 && s.err() == nil {
		if part := s.stage(len(data)); part != nil {
			s.note("cuMemcpyDtoHAsync", C.go_cuMemcpyDtoHAsync(s.context, unsafe.Pointer(&part[0]), C.cu_address(from), C.size_t(len(part)), s.queue))
			if s.wait() == nil {
				data, from = data[copy(data, part):], from+address(len(part))
			}
		}
	}
	return s.err()
}

// setOnes sets all bits of some 32-bit words.
func (s *stream) setOnes(to address, words int) {
	if s.err() == nil {
		s.note("cuMemsetD32Async", C.go_cuMemsetD32Async(s.context, C.cu_address(to), ivf.None, C.size_t(words), s.queue))
	}
}

// launch queues a kernel for some tasks, of which a block takes perBlock at a time. A multiprocessor
// holds three or more blocks, so with at most one for each, no launch keeps the other streams waiting.
func launch[Arguments any](s *stream, k kernel, tasks, perBlock int, arguments Arguments) {
	if tasks > 0 && s.err() == nil {
		blocks := min((tasks+perBlock-1)/perBlock, s.multiprocessors)
		s.note("cuLaunchKernel", C.launch_kernel(s.context, s.functions[k], C.unsigned(blocks), C.THREADS, s.queue, unsafe.Pointer(&arguments)))
	}
}

// room returns device memory that the stream has to itself until the next call: its own scratch, or a loan.
// Nothing may be queued.
func (s *stream) room(bytes int) (at address, err error) {
	if bytes <= s.scratchBytes {
		return s.scratch, nil
	}
	if bytes > int(s.loan.Units)*ivf.UnitBytes {
		s.repay()
		s.loan, err = s.pool.borrow(bytes)
	}
	return s.address(s.loan.Start), err
}

func (s *stream) repay() {
	if s.loan.Units > 0 {
		s.pool.repay(s.loan)
		s.loan = ivf.Extent{}
	}
}

// A plan lays arrays out one after another, alike in the stream's input and in device memory.
type plan struct{ bytes int }

// A part is an array in a plan.
type part[T any] struct{ offset, count int }

func planned[T any](p *plan, count int) part[T] {
	offset := p.bytes
	p.bytes += aligned(count * int(unsafe.Sizeof(*new(T))))
	return part[T]{offset, count}
}

func (p part[T]) at(base address) address { return base + address(p.offset) }

func (p part[T]) in(memory *arena.Array[byte]) []T {
	return arena.Cast[T](arena.Array[byte]{Items: memory.Items[p.offset:]}, p.count).Items
}
