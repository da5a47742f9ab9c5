// Finds the lists for new vectors, and for those of k-means.
#include "score.cuh"

// Lowers each vector's key to that of its nearest centroid. A warp takes a bundle of vectors and one
// stripe of the centroids. The warps of a block take the same stripe, and share it in the cache.
LEAN_KERNEL(2) assign(AssignArguments a) {
    const Model &m = a.model;
    u32 bundles = parts_of(a.count, BUNDLE);
    for (u32 task = first_task_of_warp(); task < bundles * a.stripes; task += warps_in_grid()) {
        u32 first = task % bundles * BUNDLE;
        u64 nearest[BUNDLE];
        for (u64 &key : nearest) key = LAST_KEY;
        for (u32 list = task / bundles * LANES + lane(); list < m.lists; list += a.stripes * LANES) {
            float distances[BUNDLE];
            score_centroid<false>(m, list, a.vectors, first, a.count, distances);
#pragma unroll
            for (u32 row = 0; row < BUNDLE; row++) nearest[row] = least(nearest[row], make_key(distances[row], list));
        }
#pragma unroll
        for (u32 row = 0; row < BUNDLE; row++) {
            u64 key = least_in_warp(nearest[row]);
            if (lane() == 0 && first + row < a.count) atomicMin(&a.keys[first + row], key);
        }
    }
}
