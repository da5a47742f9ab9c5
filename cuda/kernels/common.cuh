// The pool, keys and scores. Pool data is never read through __ldg or a restricted
// pointer, whose cache does not see the writes of other streams.
#pragma once
#include "arguments.h"

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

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
#endif

template <class T> __device__ inline T load_relaxed(const T *value) { return *(const volatile T *)value; }

template <class T> __device__ inline T least(T a, T b) { return a < b ? a : b; }

__device__ inline u32 lane() { return threadIdx.x % LANES; }
__device__ inline u32 warp() { return threadIdx.x / LANES; }

// The grid is capped, so each warp takes every so-manyth task.
__device__ inline u32 first_task_of_warp() { return blockIdx.x * WARPS + warp(); }
__device__ inline u32 warps_in_grid() { return gridDim.x * WARPS; }

template <class T> __device__ inline T *unit(char *pool, u32 number) { return (T *)(pool + (u64)number * UNIT_BYTES); }

template <class T> __device__ inline T &cell(const Model &m, Spot spot, u32 row) {
    return unit<T>(m.pool, spot.group + row)[spot.lane];
}

// An entry's pieces lie LANES apart from this one on.
template <class T> __device__ inline T *first_piece(const Model &m, Spot spot) {
    return unit<T>(m.pool, spot.group + m.rows) + spot.lane;
}

__device__ inline const float4 *first_piece_of_centroid(const Model &m, u32 list) {
    return (const float4 *)m.centroids + (u64)(list / LANES) * (m.width / 4) * LANES + list % LANES;
}

// As ivf.NewKey.
__device__ inline u64 make_key(float score, u32 number) {
    u32 bits = score == score ? __float_as_uint(score + 0.0f) : 0xFF800000u;
    return (u64)(bits ^ ((u32)((int)bits >> 31) | 0x80000000u)) << 32 | number;
}

// Sums in the same sixteen parts and the same order as the CPU's kernels, so both give the same bits.
template <bool Product> __device__ inline float score(const float *query, const float4 *pieces, u32 width, float scale) {
    float sums[16] = {};
    for (u32 line = 0; line < width / 4; line += 4) {
#pragma unroll
        for (u32 piece = 0; piece < 4; piece++) {
            float4 a = ((const float4 *)query)[line + piece], b = pieces[(line + piece) * LANES];
            float q[] = {a.x, a.y, a.z, a.w}, x[] = {b.x, b.y, b.z, b.w};
#pragma unroll
            for (u32 i = 0; i < 4; i++) {
                float &sum = sums[4 * piece + i], difference = fmaf(-scale, x[i], q[i]);
                sum = Product ? fmaf(q[i], x[i], sum) : fmaf(difference, difference, sum);
            }
        }
    }
    auto pair = [&](u32 i) { return (sums[i] + sums[i + 8]) + (sums[i + 1] + sums[i + 9]); };
    float total = (pair(0) + pair(2)) + (pair(4) + pair(6));
    return Product ? 0.0f - total : total;
}

// These leave the result in every lane.
__device__ inline u64 least_in_warp(u64 key) {
    for (u32 span = 1; span < LANES; span *= 2) key = least(key, __shfl_xor_sync(WHOLE_WARP, key, span));
    return key;
}

template <class T> __device__ inline T sum_in_warp(T value) {
    for (u32 span = 1; span < LANES; span *= 2) value += __shfl_xor_sync(WHOLE_WARP, value, span);
    return value;
}
