// Exact scores. They are summed in the same sixteen parts and the same order as on the CPU, so both give the same bits.
#pragma once
#include "common.cuh"

template <bool Dot> __device__ inline void add_terms(float4 &sums, float4 query, float4 vector, float scale) {
    auto add = [&](float &sum, float q, float x) {
        float difference = fmaf(-scale, x, q);
        sum = Dot ? fmaf(q, x, sum) : fmaf(difference, difference, sum);
    };
    add(sums.x, query.x, vector.x);
    add(sums.y, query.y, vector.y);
    add(sums.z, query.z, vector.z);
    add(sums.w, query.w, vector.w);
}

// Takes two runs of four parts that lie eight apart.
__device__ inline float half_total(float4 a, float4 b) { return ((a.x + b.x) + (a.y + b.y)) + ((a.z + b.z) + (a.w + b.w)); }

template <bool Dot> __device__ inline float signed_total(float total) { return Dot ? 0.0f - total : total; }

// A centroid's columns lie LANES apart from here on, four at a time.
__device__ inline const float4 *centroid_of(const Model &m, u32 list) {
    return (const float4 *)m.centroids + (u64)(list / LANES) * (m.width / 4) * LANES + list % LANES;
}

// Scores one centroid against the rows from `first` on. Past `count`, the last row stands in.
template <bool Dot, u32 Rows>
__device__ inline void score_centroid(const Model &m, u32 list, const float *rows, u32 first, u32 count, float (&scores)[Rows]) {
    const float4 *centroid = centroid_of(m, list), *queries[Rows];
    for (u32 row = 0; row < Rows; row++) queries[row] = row_of(m, rows, least(first + row, count - 1));
    for (float &score : scores) score = 0;
    // Half of the parts at a time leave registers for more rows.
#pragma unroll 1
    for (u32 half = 0; half < 2; half++) {
        float4 sums[Rows][2] = {};
#pragma unroll(Rows == 1 ? 8 : 1)
        for (u32 line = half; line < m.width / 4; line += 4) {
#pragma unroll
            for (u32 i = 0; i < 2; i++) {
                float4 values = centroid[(line + 2 * i) * LANES];
#pragma unroll
                for (u32 row = 0; row < Rows; row++) add_terms<Dot>(sums[row][i], queries[row][line + 2 * i], values, 1);
            }
        }
#pragma unroll
        for (u32 row = 0; row < Rows; row++) scores[row] += half_total(sums[row][0], sums[row][1]);
    }
    for (float &score : scores) score = signed_total<Dot>(score);
}

// Each four lanes of a warp score one vector.
template <bool Dot> __device__ inline float score_in_quad(const float4 *query, const float4 *vector, u32 width, float scale) {
    constexpr u32 AT_ONCE = 4;
    float4 sums = {};
    u32 part = lane() % 4;
    for (; part + 4 * (AT_ONCE - 1) < width / 4; part += 4 * AT_ONCE) {
        float4 values[AT_ONCE];
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; i++) values[i] = vector[part + 4 * i];
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; i++) add_terms<Dot>(sums, query[part + 4 * i], values[i], scale);
    }
    for (; part < width / 4; part += 4) add_terms<Dot>(sums, query[part], vector[part], scale);

    auto across = [](float sum) { return __shfl_xor_sync(WHOLE_WARP, sum, 2); };
    float4 others = {across(sums.x), across(sums.y), across(sums.z), across(sums.w)};
    return signed_total<Dot>(sum_in_warp<2>(half_total(sums, others)));
}
