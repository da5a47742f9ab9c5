// The first steps of a search: score the centroids, choose each query's lists, and cut those into tasks for the scan.
#include "score.cuh"
#include "select.cuh"

__device__ inline u64 *list_keys_of(const SearchArguments &a, u32 search) { return a.list_keys + (u64)search * (a.model.lists + 1); }

// A warp takes some queries and a group of centroids. The warps of a block take the same group if there are queries enough.
template <bool Dot, u32 Rows> __device__ inline void score_lists(const SearchArguments &a) {
    const Model &m = a.model;
    u32 bundles = parts_of(a.count, Rows), tasks = bundles * parts_of(m.lists + 1, LANES);
    for (u32 task = first_task_of_warp(); task < tasks; task += warps_in_grid()) {
        u32 first = task % bundles * Rows, list = task / bundles * LANES + lane();
        if (list > m.lists) continue;
        float scores[Rows];
        score_centroid<Dot>(m, list, a.queries, first, a.count, scores);
#pragma unroll
        for (u32 row = 0; row < Rows; row++) {
            if (first + row < a.count) list_keys_of(a, first + row)[list] = make_key(scores[row], list);
        }
    }
}

template <u32 Rows> __device__ inline void begin_search(const SearchArguments &a) {
    if (first_task_of_thread() < PASSES) a.tally->tasks[threadIdx.x] = 0;
    if (a.model.inner_product) {
        score_lists<true, Rows>(a);
    } else {
        score_lists<false, Rows>(a);
    }
}

// Calls `probe(list, is_seed)` for each list that a search has to scan, on some thread of the block.
template <class Probe> __device__ inline void choose(const SearchArguments &a, u32 number, Probe probe) {
    const Model &m = a.model;
    Search search = a.searches[number];
    const u64 *keys = list_keys_of(a, number);
    u64 *best = a.spare + (u64)number * a.spare_room;
    Range near = {0, key_past_nth(keys, m.lists, search.probes + 1)};
    u32 count = gather(keys, m.lists, near, best, a.spare_room);
    u64 next = nth_key(best, count, search.probes + 1);
    u64 last_seed = a.seeds > 0 ? nth_key(best, count, a.seeds) : 0;

    if (a.ranked) copy_in_order(best, count, next, a.ranked + search.first_ranked, least(search.probes + 1, m.lists));
    if (threadIdx.x == 0) a.replies[number].next = next;
    for (u32 i = threadIdx.x; i < count; i += THREADS) {
        u64 key = best[i];
        if (search.from <= key && key < next) probe((u32)key, key <= last_seed);
    }
    bool scans_strays = m.inner_product && search.from == 0;
    if (scans_strays && threadIdx.x == THREADS - 1) probe(m.lists, a.seeds > 0);
}

// Makes the tasks of one list and pass. One thread follows the whole chain, so
// the tasks have each entry once even if the list is rearranged meanwhile.
__device__ inline void deal(const SearchArguments &a, u32 pass, u32 list, u32 first_member, u32 members) {
    const Model &m = a.model;
    if (members == 0) return;
    Task *tasks = a.tasks + (u64)pass * a.task_room;
    for (u32 block = load_acquire(unit<u32>(m.pool, a.directory) + list); block != NONE;) {
        const u32 *header = unit<u32>(m.pool, block);
        u32 entries = load_acquire(header + COUNT_WORD), next = load_acquire(header + NEXT_WORD);
        u32 place = atomicAdd(&a.tally->tasks[pass], parts_of(entries, a.task_entries) * parts_of(members, a.task_members));
        for (u32 entry = 0; entry < entries; entry += a.task_entries) {
            u32 group = block + 1 + entry / LANES * m.group_units;
            u32 own_entries = least(entries - entry, a.task_entries);
            for (u32 member = 0; member < members && place < a.task_room; member += a.task_members) {
                u32 own_members = least(members - member, a.task_members);
                tasks[place++] = {list, group, own_entries, first_member + member, own_members};
            }
        }
        block = next;
    }
}

// Does all three steps for a single search, which it takes straight from the host's memory.
LEAN_KERNEL(1) rank_one(SearchArguments a) {
    // All blocks write the same values, so none has to wait for another.
    for (u32 i = threadIdx.x; i < a.sent_bytes / sizeof(uint4); i += THREADS) ((uint4 *)a.searches)[i] = ((const uint4 *)a.sent)[i];
    __syncthreads();
    begin_search<1>(a);
    if (!arrives_last(&a.tally->arrivals)) return;
    choose(a, 0, [&](u32 list, bool is_seed) {
        deal(a, SEED_PASS, list, 0, is_seed);
        deal(a, FULL_PASS, list, 0, 1);
    });
}

// A batch has a kernel for each step.
KERNEL score_centroids(SearchArguments a) {
    for (u32 list = first_task_of_thread(); list <= a.model.lists; list += threads_in_grid()) a.audiences[list] = {0, 0};
    begin_search<BUNDLE>(a);
}

LEAN_KERNEL(4) choose_lists(SearchArguments a) {
    for (u32 search = blockIdx.x; search < a.count; search += gridDim.x) {
        choose(a, search, [&](u32 list, bool is_seed) {
            Audience &audience = a.audiences[list];
            u32 place = is_seed ? atomicAdd(&audience.seeded, 1u) : a.count - 1 - atomicAdd(&audience.others, 1u);
            a.members[(u64)list * a.count + place] = search;
        });
    }
}

KERNEL deal_tasks(SearchArguments a) {
    for (u32 list = first_task_of_thread(); list <= a.model.lists; list += threads_in_grid()) {
        Audience audience = a.audiences[list];
        deal(a, SEED_PASS, list, 0, audience.seeded);
        deal(a, FULL_PASS, list, a.count - audience.others, audience.others + audience.seeded);
    }
}
