// The real kernels, under definitions of what CUDA C has built in.
#include <cmath>
#include <cstring>

#include "emulator.h"

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static __thread // a stream runs one block at a time
#define UNWATCHED __attribute__((no_sanitize_thread))

struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

static unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static int __popc(unsigned x) { return __builtin_popcount(x); }
static int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
static void __syncthreads() { wait_for_block(); }
static void __syncwarp() { exchange_in_warp({}); }
UNWATCHED static void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

template <class T> UNWATCHED static T from_lane(unsigned mask, T value, unsigned lane) {
    if (mask != ~0u) fault("only whole warps are emulated");
    Gift gift = {};
    memcpy(&gift, &value, sizeof value);
    memcpy(&value, exchange_in_warp(gift) + lane % 32, sizeof value);
    return value;
}

template <class T> static T __shfl_sync(unsigned mask, T value, unsigned lane) { return from_lane(mask, value, lane); }
template <class T> static T __shfl_xor_sync(unsigned mask, T value, unsigned bits) { return from_lane(mask, value, threadIdx.x ^ bits); }
template <class T> static T __shfl_up_sync(unsigned mask, T value, unsigned by) {
    return from_lane(mask, value, threadIdx.x - (threadIdx.x % 32 < by ? 0 : by));
}

UNWATCHED static bool __any_sync(unsigned, bool vote) {
    const Gift *votes = exchange_in_warp({vote});
    unsigned any = 0;
    for (unsigned lane = 0; lane < 32; lane++) any |= votes[lane].words[0];
    return any;
}

UNWATCHED static unsigned atomicAdd(unsigned *to, unsigned value) {
    inspect(to, sizeof *to, false);
    return __atomic_fetch_add(to, value, __ATOMIC_RELAXED);
}

UNWATCHED static void atomicMin(unsigned long long *to, unsigned long long value) {
    inspect(to, sizeof *to, false);
    for (auto old = *to; value < old && !__atomic_compare_exchange_n(to, &old, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED);) {}
}

UNWATCHED static unsigned load_acquire(const unsigned *word) {
    inspect(word, sizeof *word, false);
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

UNWATCHED static void store_release(unsigned *word, unsigned value) {
    inspect(word, sizeof *word, true);
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

static void store_release_to_host(unsigned *word, unsigned value) { store_release(word, value); }

// The layout is that of PTX's mma.m8n8k16, four times over.
UNWATCHED static void multiply_in_warp(int (&sums)[2], uint4 row, uint4 column) {
    const Gift *gifts = exchange_in_warp({row.x, row.y, row.z, row.w, column.x, column.y, column.z, column.w});
    unsigned lane = threadIdx.x % 32;
    for (unsigned i = 0; i < 2; i++) {
        int sum = 0;
        for (unsigned quarter = 0; quarter < 4; quarter++) {
            auto left = (const int8_t *)gifts[lane / 4 * 4 + quarter].words;
            auto right = (const int8_t *)(gifts[(lane % 4 * 2 + i) * 4 + quarter].words + 4);
            for (unsigned byte = 0; byte < 16; byte++) sum += left[byte] * right[byte];
        }
        sums[i] += sum;
    }
}

#include "../kernels/all.cu"

template <class Arguments, void (*kernel)(Arguments)> constexpr Kernel entry(const char *name) {
    return {name, sizeof(Arguments), [](const void *arguments) UNWATCHED { kernel(*(const Arguments *)arguments); }};
}

#define ENTRY(name, Arguments) entry<Arguments, name>(#name)

const Kernel kernels[] = {
    ENTRY(assign, AssignArguments),
    ENTRY(insert_flat, InsertArguments),
    ENTRY(insert_product, InsertArguments),
    ENTRY(move_entries, MoveArguments),
    ENTRY(publish, PublishArguments),
    ENTRY(rank_one, SearchArguments),
    ENTRY(score_centroids, SearchArguments),
    ENTRY(choose_lists, SearchArguments),
    ENTRY(deal_tasks, SearchArguments),
    ENTRY(scan_flat, SearchArguments),
    ENTRY(scan_product, SearchArguments),
    ENTRY(settle, SearchArguments),
    {},
};
