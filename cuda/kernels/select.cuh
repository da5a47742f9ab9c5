// Selection by a whole block of threads.
#pragma once
#include "common.cuh"

// Returns a key that the `wanted` least of some keys lie at or below, and no other. 0 < wanted < count.
// Each round counts the keys of a range in a bin for each thread, and goes on in one bin.
__device__ inline u64 dividing_key(const u64 *keys, u32 count, u32 wanted) {
    __shared__ u64 lows[WARPS], highs[WARPS];
    __shared__ u32 bins[THREADS], totals[WARPS], chosen, before_chosen, in_chosen;

    u64 low = LAST_KEY, inverse_high = LAST_KEY;
    for (u32 i = threadIdx.x; i < count; i += THREADS) {
        low = least(low, keys[i]);
        inverse_high = least(inverse_high, ~keys[i]);
    }
    low = least_in_warp(low);
    inverse_high = least_in_warp(inverse_high);
    if (lane() == 0) lows[warp()] = low, highs[warp()] = inverse_high;
    __syncthreads();
    for (u32 i = 0; i < WARPS; i++) low = least(low, lows[i]), inverse_high = least(inverse_high, highs[i]);

    u64 range = ~inverse_high - low;
    while (range > 0) {
        u32 shift = range < THREADS ? 0 : 56 - __clzll(range);
        bins[threadIdx.x] = 0;
        __syncthreads();
        for (u32 i = threadIdx.x; i < count; i += THREADS) {
            if (keys[i] - low <= range) atomicAdd(&bins[(keys[i] - low) >> shift], 1u);
        }
        __syncthreads();
        u32 own = bins[threadIdx.x], through = own;
        for (u32 span = 1; span < LANES; span *= 2) {
            u32 earlier = __shfl_up_sync(WHOLE_WARP, through, span);
            if (lane() >= span) through += earlier;
        }
        if (lane() == LANES - 1) totals[warp()] = through;
        __syncthreads();
        for (u32 i = 0; i < warp(); i++) through += totals[i];
        if (through - own < wanted && wanted <= through) chosen = threadIdx.x, before_chosen = through - own, in_chosen = own;
        __syncthreads();
        low += (u64)chosen << shift;
        range = least(range - ((u64)chosen << shift), (1ull << shift) - 1);
        wanted -= before_chosen;
        if (wanted == in_chosen) break;
    }
    __syncthreads();
    return low + range;
}

// Gives each lane that wants one a place of its own, by one atomic for the warp.
__device__ inline u32 claim_place(u32 *count, bool wants) {
    u32 wanting = __ballot_sync(WHOLE_WARP, wants), first = 0;
    if (wanting == 0) return 0;
    if (lane() == 0) first = atomicAdd(count, (u32)__popc(wanting));
    return __shfl_sync(WHOLE_WARP, first, 0) + __popc(wanting & ((1u << lane()) - 1));
}
