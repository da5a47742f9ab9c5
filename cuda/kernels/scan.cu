// The scan: a block multiplies the codes of some entries with the levels of a tile of queries. That
// gives a lower bound on each score, and the entries whose bounds are within a limit become candidates.
#include "levels.cuh"

// The tensor cores take so many queries and entries at a time. A warp takes half a group.
constexpr u32 SIDE = 8, QUERY_SIDES = TILE / SIDE, WARP_ENTRIES = LANES / 2, ENTRY_SIDES = WARP_ENTRIES / SIDE;
constexpr u32 LANE_ENTRIES = 2 * ENTRY_SIDES;

// As simd.Weights.
struct alignas(16) Weights { float constant, norm, dot, error; };

// A Tile is the queries of a task.
struct Tile {
    uint4 levels[LEVEL_BYTES / sizeof(uint4)]; // each piece of all the queries in turn
    Weights weights[TILE];
    float limits[TILE];
    u32 searches[TILE];
};

// Vectors too wide for the tile get no bounds, so all of their entries are candidates.
__device__ inline u32 scanned_pieces(const Model &m) { return m.pieces * PIECE_COLUMNS <= LEVEL_BYTES ? m.pieces : 0; }

// As quant.Coder.Distances and Products, for a query's residual from a list, or under inner product the query itself.
__device__ inline Weights weigh(const SearchArguments &a, u32 search, u32 list, Rounded query) {
    constexpr float UNDERFLOW = 0x1p-120f, LONGEST = 8e17f, WORD_BLUR = 0x1p-7f, TURN_BLUR = 0x1p-20f;
    const Model &m = a.model;
    float step = query.step, spread = query.length + query.loss, blur = query.loss;
    if (m.product_codes) {
        step *= m.word_step;
        spread *= a.sigmas / sqrtf((float)m.width);
        blur = WORD_BLUR * query.length + (m.inner_product ? 0 : TURN_BLUR * (2 * a.searches[search].length + query.length));
    }
    float list_score = score_of(a.list_keys[(u64)search * (m.lists + 1) + list]);
    float constant = list_score - m.rounding * (m.inner_product ? query.length * m.lengths[list] : list_score);
    if (query.length > LONGEST || scanned_pieces(m) == 0) constant = minus_infinity();
    float times = m.inner_product ? 1 : 2;
    return {constant - UNDERFLOW, -times * blur - 2 * query.length * m.rounding, -times * step, -times * spread};
}

// Eight lanes take each query.
__device__ inline void fill_tile(const SearchArguments &a, const Task &task, Tile &tile) {
    constexpr u32 QUERY_LANES = THREADS / TILE;
    const Model &m = a.model;
    if (warp() * LANES >= task.members * QUERY_LANES) return;
    bool present = threadIdx.x / QUERY_LANES < task.members;
    u32 member = least(threadIdx.x / QUERY_LANES, task.members - 1);
    u32 search = a.count == 1 ? 0 : a.members[(u64)task.list * a.count + (task.first_member + member) % a.count];

    const float4 *query = row_of(m, a.turned, search), *centre = row_of(m, m.centres, task.list);
    auto columns = [&](u32 i) { return m.inner_product ? query[i] : residual_of(query[i], 1, centre[i]); };
    bool stores = present && scanned_pieces(m) > 0;
    auto store = [&](u32 i, u32 word) {
        u32 piece = i / FLAT_PIECE_WORDS * task.members + member;
        if (stores) ((u32 *)tile.levels)[piece * FLAT_PIECE_WORDS + i % FLAT_PIECE_WORDS] = word;
    };
    Rounded rounded = round_to_levels<QUERY_LANES>(m, columns, store);
    if (present && lane() % QUERY_LANES == 0) {
        tile.weights[member] = weigh(a, search, task.list, rounded);
        tile.limits[member] = score_of(a.searches[search].limit);
        tile.searches[member] = search;
    }
}

// A Strip is the entries that a warp takes at once. Past their count, the last stands in.
struct Strip {
    u32 group, first_lane, count;

    __device__ Spot spot(u32 entry) const { return {group, first_lane + least(entry, count - 1)}; }
};

// Which entry of its strip a lane gets the i-th sum for.
__device__ inline u32 entry_of_sum(u32 i) { return i / 2 * SIDE + lane() % 4 * 2 + i % 2; }

// Loads this lane's quarter of a piece, as levels.
template <bool Product> __device__ inline uint4 load_levels(const Model &m, Spot spot, u32 piece, const u32 *word_levels) {
    u32 quarter = (piece * LANES + spot.lane) * 4 + lane() % 4;
    if (!Product) return unit<uint4>(m.pool, spot.group + CODES_UNIT)[quarter];
    u32 code = unit<u32>(m.pool, spot.group + CODES_UNIT)[quarter];
    return {word_levels[code & 0xFF], word_levels[code >> 8 & 0xFF], word_levels[code >> 16 & 0xFF], word_levels[code >> 24]};
}

using Sums = int[QUERY_SIDES][ENTRY_SIDES][2];

template <bool Product> __device__ inline void multiply(const Model &m, const Tile &tile, u32 members, Strip strip, const u32 *word_levels, Sums &sums) {
#pragma unroll 1
    for (u32 piece = 0; piece < scanned_pieces(m); piece++) {
        uint4 entries[ENTRY_SIDES];
#pragma unroll
        for (u32 e = 0; e < ENTRY_SIDES; e++) entries[e] = load_levels<Product>(m, strip.spot(e * SIDE + lane() / 4), piece, word_levels);
#pragma unroll
        for (u32 q = 0; q < QUERY_SIDES; q++) {
            if (q * SIDE >= members) break;
            uint4 query = tile.levels[(piece * members + least(q * SIDE + lane() / 4, members - 1)) * 4 + lane() % 4];
#pragma unroll
            for (u32 e = 0; e < ENTRY_SIDES; e++) multiply_in_warp(sums[q][e], query, entries[e]);
        }
    }
}

// The slot of an erased entry is NONE, and one that is newer than the search may lie past the mask.
__device__ inline bool is_allowed(const SearchArguments &a, u32 slot) { return slot < a.slots && (!a.mask || a.mask[slot / 64] >> slot % 64 & 1); }

// Takes places among a search's candidates, by one atomic for each four lanes. It returns this lane's first.
__device__ inline u32 claim_places(Search &search, u32 wanted) {
    u32 through = running_sum<4>(wanted), first = 0;
    if (lane() % 4 == 3 && through > 0) first = atomicAdd(&search.candidates, through);
    return __shfl_sync(WHOLE_WARP, first, lane() | 3) + through - wanted;
}

// Turns a warp's sums into bounds, and hands in the candidates.
template <bool Product> __device__ inline void sieve(const SearchArguments &a, const Tile &tile, u32 members, Strip strip, const Sums &sums) {
    const Model &m = a.model;
    float square = m.inner_product ? 0 : 1 - m.rounding;
    Factors factors[LANE_ENTRIES];
    u32 slots[LANE_ENTRIES], allowed = 0;
#pragma unroll
    for (u32 i = 0; i < LANE_ENTRIES; i++) {
        factors[i] = factors_of(m, strip.spot(entry_of_sum(i)));
        slots[i] = load_relaxed(&slot_of(m, strip.spot(entry_of_sum(i))));
    }
#pragma unroll
    for (u32 i = 0; i < LANE_ENTRIES; i++) allowed |= (entry_of_sum(i) < strip.count && is_allowed(a, slots[i])) << i;

#pragma unroll
    for (u32 q = 0; q < QUERY_SIDES; q++) {
        if (q * SIDE >= members) break;
        u32 member = least(q * SIDE + lane() / 4, members - 1), passed = 0;
        Weights w = tile.weights[member];
        float limit = tile.limits[member], bounds[LANE_ENTRIES];
#pragma unroll
        for (u32 i = 0; i < LANE_ENTRIES; i++) {
            Factors f = factors[i];
            float without_code = fmaf(f.error, w.error, fmaf(f.norm, fmaf(square, f.norm, w.norm), w.constant));
            bounds[i] = fmaf(f.scale, sums[q][i / 2][i % 2] * w.dot, without_code);
            passed |= !(bounds[i] > limit) << i;
        }
        passed &= q * SIDE + lane() / 4 < members ? allowed : 0;
        if (!__any_sync(WHOLE_WARP, passed)) continue;

        u32 search = tile.searches[member], place = claim_places(a.searches[search], __popc(passed));
        u64 *candidates = a.candidates + (u64)search * a.candidate_room;
#pragma unroll
        for (u32 i = 0; i < LANE_ENTRIES; i++) {
            if (!(passed >> i & 1) || place >= a.candidate_room) continue;
            candidates[place++] = Product ? make_key(bounds[i], slots[i]) : make_candidate(bounds[i], strip.spot(entry_of_sum(i)));
        }
    }
}

template <bool Product> __device__ inline void scan(const SearchArguments &a, const u32 *word_levels) {
    __shared__ Tile tile;
    const Model &m = a.model;
    const Task *tasks = a.tasks + (u64)a.pass * a.task_room;
    u32 count = least(a.tally->tasks[a.pass], a.task_room);
    for (u32 number = blockIdx.x; number < count; number += gridDim.x) {
        Task task = tasks[number];
        fill_tile(a, task, tile);
        __syncthreads();
        for (u32 entry = warp() * WARP_ENTRIES; entry < task.entries; entry += STEP_ENTRIES) {
            Strip strip = {task.group + entry / LANES * m.group_units, entry % LANES, least(task.entries - entry, WARP_ENTRIES)};
            Sums sums = {};
            multiply<Product>(m, tile, task.members, strip, word_levels, sums);
            sieve<Product>(a, tile, task.members, strip, sums);
        }
        __syncthreads();
    }
}

LEAN_KERNEL(4) scan_flat(SearchArguments a) { scan<false>(a, nullptr); }

LEAN_KERNEL(4) scan_product(SearchArguments a) {
    __shared__ u32 word_levels[256];
    static_assert(THREADS == 256, "each thread copies one");
    word_levels[threadIdx.x] = a.model.word_levels[threadIdx.x];
    scan<true>(a, word_levels);
}
