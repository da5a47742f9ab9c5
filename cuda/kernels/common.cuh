// Threads, the pool and keys. Pool data is never read through __ldg or a restricted
// pointer, whose cache does not see the writes of other streams.
#pragma once
#include "arguments.h"

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
// This kind takes few enough registers for so many blocks to share a multiprocessor.
#define LEAN_KERNEL(blocks) extern "C" __global__ void __launch_bounds__(THREADS, blocks)

constexpr u32 NONE = ~0u, WHOLE_WARP = ~0u;
constexpr u64 LAST_KEY = ~0ull;

#ifdef __CUDA_ARCH__
__device__ inline u32 load_acquire(const u32 *word) {
    u32 value;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

__device__ inline void store_release(u32 *word, u32 value) {
    asm volatile("st.release.gpu.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
}

__device__ inline void store_release_to_host(u32 *word, u32 value) {
    asm volatile("st.release.sys.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
}

// Adds the products of 8 rows with 8 columns, each of 64 signed bytes, on the tensor cores. A lane gives
// quarter lane % 4 of row and column lane / 4. It gets that row's products with columns 2 (lane % 4) and the next.
__device__ inline void multiply_in_warp(int (&sums)[2], uint4 row, uint4 column) {
    auto step = [&](u32 a, u32 b) {
        asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                     : "+r"(sums[0]), "+r"(sums[1])
                     : "r"(a), "r"(b));
    };
    step(row.x, column.x);
    step(row.y, column.y);
    step(row.z, column.z);
    step(row.w, column.w);
}
#endif

template <class T> __device__ inline T load_relaxed(const T *value) { return *(const volatile T *)value; }

template <class T> __device__ inline T least(T a, T b) { return a < b ? a : b; }
template <class T> __device__ inline T greatest(T a, T b) { return a < b ? b : a; }

__device__ inline u32 parts_of(u32 total, u32 size) { return (total + size - 1) / size; }

__device__ inline u32 lane() { return threadIdx.x % LANES; }
__device__ inline u32 warp() { return threadIdx.x / LANES; }

// A grid may be smaller than its work, so each warp or thread takes every so-manyth task.
__device__ inline u32 first_task_of_warp() { return blockIdx.x * WARPS + warp(); }
__device__ inline u32 warps_in_grid() { return gridDim.x * WARPS; }
__device__ inline u32 first_task_of_thread() { return blockIdx.x * THREADS + threadIdx.x; }
__device__ inline u32 threads_in_grid() { return gridDim.x * THREADS; }

// These combine each run of so many lanes, and leave the result in all of them.
template <u32 Lanes = LANES, class T> __device__ inline T least_in_warp(T value) {
    for (u32 span = 1; span < Lanes; span *= 2) value = least(value, __shfl_xor_sync(WHOLE_WARP, value, span));
    return value;
}

template <u32 Lanes = LANES> __device__ inline float greatest_in_warp(float value) { return -least_in_warp<Lanes>(-value); }

template <u32 Lanes = LANES, class T> __device__ inline T sum_in_warp(T value) {
    for (u32 span = 1; span < Lanes; span *= 2) value += __shfl_xor_sync(WHOLE_WARP, value, span);
    return value;
}

// Returns the sum up to and including this lane, within its run of so many.
template <u32 Lanes = LANES> __device__ inline u32 running_sum(u32 value) {
    for (u32 span = 1; span < Lanes; span *= 2) {
        u32 earlier = __shfl_up_sync(WHOLE_WARP, value, span);
        if (lane() % Lanes >= span) value += earlier;
    }
    return value;
}

// Says whether this block is the last of its grid to get here. That one sees what the others have written.
__device__ inline bool arrives_last(u32 *arrivals) {
    __shared__ bool last;
    __syncthreads();
    if (gridDim.x == 1) return true;
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicAdd(arrivals, 1u) == gridDim.x - 1;
        __threadfence();
        if (last) *arrivals = 0;
    }
    __syncthreads();
    return last;
}

// What bounds an entry's score, besides its code.
struct alignas(16) Factors {
    float norm;         // of the residual
    float scale, error; // of the code
    float vector_scale; // what the vector is multiplied by before it is compared
};

template <class T> __device__ inline T *unit(char *pool, u32 number) { return (T *)(pool + (u64)number * UNIT_BYTES); }

__device__ inline u32 &slot_of(const Model &m, Spot spot) { return unit<u32>(m.pool, spot.group + SLOTS_UNIT)[spot.lane]; }

__device__ inline Factors &factors_of(const Model &m, Spot spot) { return unit<Factors>(m.pool, spot.group + FACTORS_UNIT)[spot.lane]; }

__device__ inline u32 &code_word(const Model &m, Spot spot, u32 word) {
    u32 piece = word / m.piece_words;
    return unit<u32>(m.pool, spot.group + CODES_UNIT + piece * m.piece_words)[spot.lane * m.piece_words + word % m.piece_words];
}

__device__ inline float4 *vector_of(const Model &m, Spot spot) {
    return unit<float4>(m.pool, spot.group + CODES_UNIT + m.pieces * FLAT_PIECE_WORDS) + spot.lane * (m.width / 4);
}

__device__ inline const float4 *row_of(const Model &m, const float *rows, u32 row) { return (const float4 *)(rows + (u64)row * m.width); }

__device__ inline float minus_infinity() { return __uint_as_float(0xFF800000u); }

// These two are lists.NewKey and Key.Score.
__device__ inline u64 make_key(float score, u32 number) {
    u32 bits = __float_as_uint(score == score ? score + 0.0f : minus_infinity());
    return (u64)(bits ^ ((u32)((int)bits >> 31) | 0x80000000u)) << 32 | number;
}

__device__ inline float score_of(u64 key) {
    u32 bits = key >> 32;
    return __uint_as_float(bits ^ ((u32)((int)~bits >> 31) | 0x80000000u));
}

// A candidate from a flat list is a lower bound with a spot. The lane takes the place of the bound's last bits.
constexpr u64 SPOT_BITS = (u64)(LANES - 1) << 32 | NONE;

__device__ inline u64 make_candidate(float bound, Spot spot) { return (make_key(bound, 0) & ~SPOT_BITS) | (u64)spot.lane << 32 | spot.group; }

__device__ inline Spot spot_of(u64 candidate) { return {(u32)candidate, (u32)(candidate >> 32) % LANES}; }
