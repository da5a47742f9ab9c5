// The last step of a pass: a block finds the least keys among one search's candidates.
// Those of flat lists are reranked on the vectors. Those of product codes stay bounds, which the host reranks.
#include "score.cuh"
#include "select.cuh"

// Turns some candidates into keys with exact scores and slots.
__device__ inline void rescore(const SearchArguments &a, u32 search, u64 *keys, u32 count) {
    const Model &m = a.model;
    const float4 *query = row_of(m, a.queries, search);
    for (u32 first = warp() * LANES / 4; first < count; first += THREADS / 4) {
        u32 place = first + lane() / 4;
        u64 candidate = keys[least(place, count - 1)];
        Spot spot = spot_of(candidate);
        u32 slot = load_relaxed(&slot_of(m, spot));
        float score = m.inner_product ? score_in_quad<true>(query, vector_of(m, spot), m.width, 1)
                                      : score_in_quad<false>(query, vector_of(m, spot), m.width, factors_of(m, spot).vector_scale);
        // An entry that was erased since the scan gets a key of its own above every limit.
        u64 key = slot == NONE ? candidate | ~SPOT_BITS : make_key(score, slot);
        if (place < count && lane() % 4 == 0) keys[place] = key;
    }
    __syncthreads();
}

__device__ inline void settle_search(const SearchArguments &a, u32 number) {
    Search search = a.searches[number];
    const u64 *candidates = a.candidates + (u64)number * a.candidate_room;
    u32 count = least(search.candidates, a.candidate_room);
    u64 *best = a.spare + (u64)number * a.spare_room, limit = search.limit;
    u32 held = 0;

    // The most promising candidates lower the limit. The second round takes all others that are still within it.
    Range range = {0, key_past_nth(candidates, count, a.keep)};
    bool reranks = !a.model.product_codes;
    for (;;) {
        u32 taken = gather(candidates, count, range, best + held, a.spare_room - held);
        if (taken == 0) break;
        if (reranks) rescore(a, number, best + held, taken);
        held += taken;
        limit = least(limit, nth_key(best, held, a.keep));
        if (!reranks || a.pass == SEED_PASS || (limit | SPOT_BITS) <= range.high) break;
        range = {range.high + 1, limit | SPOT_BITS};
    }

    if (a.pass == SEED_PASS) {
        if (threadIdx.x == 0) a.searches[number].limit = limit;
        if (threadIdx.x == 0) a.searches[number].candidates = 0;
        return;
    }
    u32 results = gather(best, held, {0, limit}, a.results + (u64)number * a.keep, a.keep);
    if (threadIdx.x == 0) {
        Reply &reply = a.replies[number];
        reply.through = limit;
        reply.results = results;
        reply.candidates = search.candidates;
        reply.tasks = a.tally->tasks[FULL_PASS];
    }
}

KERNEL settle(SearchArguments a) {
    for (u32 search = blockIdx.x; search < a.count; search += gridDim.x) settle_search(a, search);
    if (a.pass == FULL_PASS && arrives_last(&a.tally->arrivals) && threadIdx.x == 0) store_release_to_host(a.flag, a.serial);
}
