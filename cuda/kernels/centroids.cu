// Vectors against the centroids.
#include "common.cuh"

// Lowers each vector's key to that of its nearest centroid. A warp takes one vector and one
// stripe of the centroids. The warps of a block take the same stripe, and share it in the cache.
KERNEL assign(CentroidArguments a) {
    const Model &m = a.model;
    u32 bundles = (a.count + WARPS - 1) / WARPS;
    for (u32 task = blockIdx.x; task < bundles * a.stripes; task += gridDim.x) {
        u32 row = task % bundles * WARPS + warp();
        if (row >= a.count) continue;
        u64 nearest = LAST_KEY;
        for (u32 list = task / bundles * LANES + lane(); list < m.lists; list += a.stripes * LANES) {
            float distance = score<false>(a.vectors + (u64)row * m.width, first_piece_of_centroid(m, list), m.width, 1);
            nearest = least(nearest, make_key(distance, list));
        }
        nearest = least_in_warp(nearest);
        if (lane() == 0) atomicMin(&a.keys[row], nearest);
    }
}

// Writes a key for each query and centroid.
KERNEL score_centroids(CentroidArguments a) {
    const Model &m = a.model;
    for (u32 i = blockIdx.x * THREADS + threadIdx.x; i < a.count * m.lists; i += gridDim.x * THREADS) {
        u32 list = i % m.lists;
        const float *query = a.vectors + (u64)(i / m.lists) * m.width;
        const float4 *centroid = first_piece_of_centroid(m, list);
        a.keys[i] = make_key(m.inner_product ? score<true>(query, centroid, m.width, 1) : score<false>(query, centroid, m.width, 1), list);
    }
}
