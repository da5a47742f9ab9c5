// Vectors as levels: signed bytes, which stand for multiples of a step.
#pragma once
#include "common.cuh"

struct Rounded {
    float step;
    float length; // of the vector
    float loss;   // the distance between the vector and its levels
};

// Each run of so many lanes rounds one vector, and pads it with zeros to whole pieces. `columns(i)` gives its
// i-th four values, and `store(i, word)` takes their levels. Sums are in steps, so that they cannot underflow.
template <u32 Lanes, class Columns, class Store> __device__ inline Rounded round_to_levels(const Model &m, Columns columns, Store store) {
    constexpr float LEAST_STEP = 1e-37f; // its inverse is finite
    constexpr float ROUNDER = 0x1.8p23f; // a sum with this has the nearest whole number in its last bits
    float largest = 0;
#pragma unroll 2
    for (u32 i = lane() % Lanes; i < m.width / 4; i += Lanes) {
        float4 x = columns(i);
        largest = fmaxf(fmaxf(largest, fmaxf(fabsf(x.x), fabsf(x.y))), fmaxf(fabsf(x.z), fabsf(x.w)));
    }
    float step = fmaxf(greatest_in_warp<Lanes>(largest) * (1.0f / MAX_LEVEL), LEAST_STEP);
    float per_step = 1 / step, squares = 0, losses = 0;

    auto level = [&](float x) {
        float exact = x * per_step, shifted = exact + ROUNDER;
        float loss = exact - (shifted - ROUNDER);
        squares = fmaf(exact, exact, squares);
        losses = fmaf(loss, loss, losses);
        return __float_as_uint(shifted) & 0xFF;
    };
#pragma unroll 2
    for (u32 i = lane() % Lanes; i < m.width / 4; i += Lanes) {
        float4 x = columns(i);
        u32 word = level(x.x);
        word |= level(x.y) << 8;
        word |= level(x.z) << 16;
        word |= level(x.w) << 24;
        store(i, word);
    }
    for (u32 i = m.width / 4 + lane() % Lanes; i < m.pieces * FLAT_PIECE_WORDS; i += Lanes) store(i, 0u);

    constexpr float UPWARD = 1 + 0x1p-10f; // more than the rounding of the sum
    return {step, step * sqrtf(sum_in_warp<Lanes>(squares)), step * sqrtf(sum_in_warp<Lanes>(losses)) * UPWARD};
}

__device__ inline float4 residual_of(float4 vector, float scale, float4 centre) {
    return {fmaf(scale, vector.x, -centre.x), fmaf(scale, vector.y, -centre.y), fmaf(scale, vector.z, -centre.z), fmaf(scale, vector.w, -centre.w)};
}
