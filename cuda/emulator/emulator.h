// A CUDA driver for tests. Each stream is a host thread, and each CUDA thread a fiber.
// It shows the logic of the kernels and of their use, and neither speed nor memory ordering.
#pragma once
#include <cstddef>
#include <cstdint>

// memory.cpp: device memory, which knows what is allocated and what has been written.
uint64_t allocate(size_t bytes);
bool release(uint64_t address);
// A reservation is like an allocation, but only its mapped parts can be used.
uint64_t reserve_addresses(size_t bytes);
bool set_mapped(uint64_t address, size_t bytes, bool mapped);
// What this thread's kernels have read from mapped memory.
extern __thread long mapped_bytes_read;
bool is_allocated(uint64_t address, size_t bytes);
void mark_written(uint64_t address, size_t bytes);
// Faults if a kernel may not make this access. Shared memory and stacks pass.
void inspect(const volatile void *address, size_t bytes, bool writes);

// threads.cpp: the threads of a launch.
struct Place { unsigned x; };
extern __thread Place threadIdx, blockIdx, gridDim;
// Returns null, or what went wrong.
const char *run_grid(void (*kernel)(const void *), const void *parameter, unsigned blocks, unsigned threads);
void wait_for_block();
// Waits for the whole warp, and returns what each of its lanes gave.
struct Gift { uint32_t words[8]; };
const Gift *exchange_in_warp(const Gift &gift);
[[noreturn]] void fault(const char *cause);

// kernels.cpp: the kernels, up to one with no name.
struct Kernel {
    const char *name;
    size_t parameter_bytes;
    void (*run)(const void *);
};
extern const Kernel kernels[];
