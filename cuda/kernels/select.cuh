// Selection among distinct keys, by a whole block of threads.
#pragma once
#include "common.cuh"

// Shares the keys among the threads. Each loads several before it uses one, so that their waits overlap.
template <class Use> __device__ inline void for_each_key(const u64 *keys, u32 count, Use use) {
    constexpr u32 AT_ONCE = 8;
    for (u32 first = threadIdx.x; first < count; first += AT_ONCE * THREADS) {
        u64 loaded[AT_ONCE] = {};
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; i++) {
            if (first + i * THREADS < count) loaded[i] = keys[first + i * THREADS];
        }
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; i++) {
            if (first + i * THREADS < count) use(loaded[i]);
        }
    }
}

// Both ends are included.
struct Range { u64 low, high; };

// Copies the keys of a range, in no order and as far as there is room, and returns how many it has copied.
__device__ inline u32 gather(const u64 *keys, u32 count, Range range, u64 *out, u32 room) {
    __shared__ u32 taken;
    if (threadIdx.x == 0) taken = 0;
    __syncthreads();
    for_each_key(keys, count, [&](u64 key) {
        if (key < range.low || key > range.high) return;
        u32 place = atomicAdd(&taken, 1u);
        if (place < room) out[place] = key;
    });
    __syncthreads();
    u32 copied = least(taken, room);
    __syncthreads();
    return copied;
}

__device__ inline u64 least_in_block(u64 key) {
    __shared__ u64 of_warps[WARPS];
    key = least_in_warp(key);
    if (lane() == 0) of_warps[warp()] = key;
    __syncthreads();
    for (u64 other : of_warps) key = least(key, other);
    __syncthreads();
    return key;
}

// Returns a range with the n-th least key and at most THREADS in all, and makes n count from its start.
// Each round counts the keys of the range in a bin for each thread, and goes on in one bin.
__device__ inline Range narrow(const u64 *keys, u32 count, u32 &n) {
    __shared__ u32 bins[THREADS], totals[WARPS], chosen, before_chosen, in_chosen;
    u64 low = LAST_KEY, high = 0;
    for_each_key(keys, count, [&](u64 key) {
        low = least(low, key);
        high = greatest(high, key);
    });
    low = least_in_block(low);
    u64 span = ~least_in_block(~high) - low;

    for (u32 inside = count; inside > THREADS && span > 0; inside = in_chosen) {
        u32 shift = span < THREADS ? 0 : 56 - __clzll(span);
        bins[threadIdx.x] = 0;
        __syncthreads();
        for_each_key(keys, count, [&](u64 key) {
            if (key - low <= span) atomicAdd(&bins[(key - low) >> shift], 1u);
        });
        __syncthreads();
        u32 own = bins[threadIdx.x], through = running_sum(own);
        if (lane() == LANES - 1) totals[warp()] = through;
        __syncthreads();
        for (u32 i = 0; i < warp(); i++) through += totals[i];
        if (through - own < n && n <= through) {
            chosen = threadIdx.x;
            before_chosen = through - own;
            in_chosen = own;
        }
        __syncthreads();
        low += (u64)chosen << shift;
        span = least(span - ((u64)chosen << shift), (1ull << shift) - 1);
        n -= before_chosen;
    }
    return {low, low + span};
}

__device__ inline u32 count_below(const u64 *keys, u32 count, u64 key) {
    u32 below = 0;
#pragma unroll 8
    for (u32 i = 0; i < count; i++) below += keys[i] < key;
    return below;
}

// Returns the n-th least key, counting from 1, or LAST_KEY if there are fewer.
__device__ inline u64 nth_key(const u64 *keys, u32 count, u32 n) {
    __shared__ u64 few[THREADS], nth;
    if (count < n) return LAST_KEY;
    Range range = {0, LAST_KEY};
    if (count > THREADS) range = narrow(keys, count, n);
    u32 held = gather(keys, count, range, few, THREADS);
    if (threadIdx.x < held && count_below(few, held, few[threadIdx.x]) == n - 1) nth = few[threadIdx.x];
    __syncthreads();
    return nth;
}

// Returns a key that the n least lie at or below, and about as many more. It reads the keys only once:
// each thread finds its least, and each warp vouches for its share of n with those.
__device__ inline u64 key_past_nth(const u64 *keys, u32 count, u32 n) {
    constexpr u32 MOST_SHARE = 25; // with a larger one, the key lies much further
    __shared__ u64 minima[WARPS][LANES];
    u32 share = parts_of(n, WARPS);
    if (count <= n) return LAST_KEY;
    if (count <= THREADS || share > MOST_SHARE) return nth_key(keys, count, n);
    u64 own = LAST_KEY;
    for_each_key(keys, count, [&](u64 key) { own = least(own, key); });
    minima[warp()][lane()] = own;
    __syncwarp();
    bool vouches = count_below(minima[warp()], LANES, own) < share;
    return ~least_in_block(vouches ? ~own : LAST_KEY);
}

// Copies the keys up to the last, of which there are `wanted`. Unless they are many, it sorts them too.
__device__ inline void copy_in_order(const u64 *keys, u32 count, u64 last, u64 *out, u32 wanted) {
    constexpr u32 MOST_SORTED = 2 * THREADS;
    __shared__ u64 unsorted[MOST_SORTED], sorted[MOST_SORTED];
    if (wanted > MOST_SORTED) {
        gather(keys, count, {0, last}, out, wanted);
        return;
    }
    gather(keys, count, {0, last}, unsorted, wanted);
    for (u32 i = threadIdx.x; i < wanted; i += THREADS) sorted[count_below(unsorted, wanted, unsorted[i])] = unsorted[i];
    __syncthreads();
    // Adjacent writes reach the host together.
    for (u32 i = threadIdx.x; i < wanted; i += THREADS) out[i] = sorted[i];
}
