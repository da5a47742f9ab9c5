package cuda

// #include "driver.h"
// #include "kernels/arguments.h"
import "C"

import (
	"errors"
	"math/bits"
	"sync/atomic"
	"time"
	"unsafe"

	"annpar/core/arena"
	"annpar/core/parallel"
)

// A stream queues work for one thread at a time. After a failure of its device it does nothing, and wait says why.
type stream struct {
	*device
	memory
	queue C.cu_stream
	done  C.cu_event // what wait sleeps on

	isBulk bool
	hasOwn bool   // whether grow has given it memory, in place of its share of the device's
	staged int    // how much of pinned the queued copies may be using
	serial uint32 // of its last search, or 0 if it has had none in this memory
}

// create makes the queue and the event. If it fails, destroy frees what it has got.
func (s *stream) create(priority C.int) error {
	var queue C.cu_stream
	result := C.go_cuStreamCreateWithPriority(s.context, &queue, C.kCU_STREAM_NON_BLOCKING, priority)
	s.queue = queue
	if err := check("cuStreamCreateWithPriority", result); err != nil {
		return err
	}
	var done C.cu_event
	result = C.go_cuEventCreate(s.context, &done, C.kCU_EVENT_BLOCKING_SYNC|C.kCU_EVENT_DISABLE_TIMING)
	s.done = done
	return check("cuEventCreate", result)
}

func (s *stream) destroy() {
	if s.queue != nil {
		C.go_cuStreamSynchronize(s.context, s.queue)
		C.go_cuStreamDestroy(s.context, s.queue)
	}
	if s.done != nil {
		C.go_cuEventDestroy(s.context, s.done)
	}
	s.dropOwn()
}

// grow gives the stream some room, or leaves it as it was. It goes by powers of two, since new memory can hold up other streams.
func (s *stream) grow(wanted room) error {
	had := s.room()
	if had.holds(wanted) {
		return nil
	}
	if err := s.wait(); err != nil {
		return err
	}
	wanted = room{max(wanted.device, had.device), max(wanted.pinned, had.pinned)}
	roundUp := func(bytes int) int { return 1 << bits.Len(uint(bytes-1)) }
	grown, err := s.allocate(room{roundUp(wanted.device), roundUp(wanted.pinned)})
	if errors.Is(err, arena.ErrNoMemory) {
		grown, err = s.allocate(wanted)
	}
	if err != nil {
		return err
	}
	s.dropOwn()
	s.memory = grown
	s.hasOwn = true
	s.serial = 0
	return nil
}

// dropOwn frees the memory that grow gave.
func (s *stream) dropOwn() {
	if s.hasOwn {
		s.release(&s.memory)
		s.hasOwn = false
	}
}

// wait sleeps until all that was queued is complete.
func (s *stream) wait() error {
	if s.Err() == nil {
		s.note("cuEventRecord", C.go_cuEventRecord(s.context, s.done, s.queue))
		s.note("cuEventSynchronize", C.go_cuEventSynchronize(s.context, s.done))
	}
	if s.Err() == nil {
		s.staged = 0
	}
	return s.Err()
}

// await waits for the last kernel of a search to set a flag to the search's serial. It spins for a while
// first, since waking from sleep can take longer than the whole search.
func (s *stream) await(flag *uint32, patience time.Duration) error {
	start := parallel.Now()
	for s.Err() == nil && parallel.Now()-start < patience {
		if atomic.LoadUint32(flag) == s.serial {
			return nil
		}
		parallel.GiveWay()
	}
	return s.wait()
}

// stage returns pinned memory that no queued copy is using. It is also good after a failure, when none will run.
func (s *stream) stage(bytes int) []byte {
	if s.staged+bytes > len(s.pinned) {
		_ = s.wait() // The next wait reports a failure.
		s.staged = 0
	}
	staged := s.pinned[s.staged:][:bytes]
	s.staged += aligned(bytes)
	return staged
}

// send queues a copy from pinned memory.
func (s *stream) send(to address, pinned []byte) {
	if s.Err() == nil && len(pinned) > 0 {
		result := C.go_cuMemcpyHtoDAsync(s.context, C.cu_address(to), unsafe.Pointer(&pinned[0]), C.size_t(len(pinned)), s.queue)
		s.note("cuMemcpyHtoDAsync", result)
	}
}

// upload queues a copy from any memory.
func (s *stream) upload(to address, data []byte) {
	for len(data) > 0 {
		staged := s.stage(min(len(data), len(s.pinned)))
		copy(staged, data)
		s.send(to, staged)
		data = data[len(staged):]
		to += address(len(staged))
	}
}

// download copies from the device, and waits for the stream. The data must fit in pinned memory.
func (s *stream) download(data []byte, from address) error {
	staged := s.stage(len(data))
	if s.Err() == nil {
		result := C.go_cuMemcpyDtoHAsync(s.context, unsafe.Pointer(&staged[0]), C.cu_address(from), C.size_t(len(staged)), s.queue)
		s.note("cuMemcpyDtoHAsync", result)
	}
	if err := s.wait(); err != nil {
		return err
	}
	copy(data, staged)
	return nil
}

// fill queues the setting of some 32-bit words.
func (s *stream) fill(to address, value uint32, words int) {
	if s.Err() == nil {
		s.note("cuMemsetD32Async", C.go_cuMemsetD32Async(s.context, C.cu_address(to), C.unsigned(value), C.size_t(words), s.queue))
	}
}

// partsOf is how many parts of a size it takes to cover a total.
func partsOf(total, size int) int { return (total + size - 1) / size }

// launch queues a kernel on some blocks.
func launch[Arguments any](s *stream, k kernel, blocks int, arguments *Arguments) {
	if blocks > 0 && s.Err() == nil {
		result := C.launch_kernel(s.context, s.functions[k], C.unsigned(blocks), C.THREADS, s.queue, unsafe.Pointer(arguments))
		s.note("cuLaunchKernel", result)
	}
}

// launchCapped queues a write's kernel for some tasks, of which a block takes perBlock at a time. A multiprocessor
// holds several blocks, so with at most one for each, no write keeps a search waiting.
func launchCapped[Arguments any](s *stream, k kernel, tasks, perBlock int, arguments *Arguments) {
	launch(s, k, min(partsOf(tasks, perBlock), s.multiprocessors), arguments)
}
