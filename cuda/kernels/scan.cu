// The search: a block of threads scans one probed list, a lane for each entry, and then one merges each search's candidates.
#include "select.cuh"

// A Walk follows a chain of blocks. It is made once for a probe, so it stays on the old chain if the list is rearranged.
struct Walk {
    u32 next, group, left;

    // Hands the next groups to the warps.
    __device__ void deal(const Model &m, u32 *groups, u32 *sizes) {
        for (u32 i = 0; i < WARPS; i++) {
            while (left == 0 && next != NONE) {
                const u32 *header = unit<u32>(m.pool, next);
                group = next + 1;
                left = load_acquire(header + COUNT_WORD);
                next = load_acquire(header + NEXT_WORD);
            }
            groups[i] = group;
            sizes[i] = least<u32>(left, LANES);
            group += m.rows + m.pieces * PIECE_UNITS;
            left -= sizes[i];
        }
    }
};

__device__ inline float flat_score(const Model &m, const float *query, Spot spot) {
    const float4 *pieces = first_piece<float4>(m, spot);
    if (m.inner_product) return score<true>(query, pieces, m.width, 1);
    return score<false>(query, pieces, m.width, cell<float>(m, spot, SCALE_ROW));
}

// A lower bound on the score. The whole block builds the table, a few pieces' worth at a time, so any width fits.
__device__ inline float product_bound(const Model &m, const float *query, const Probe &probe, Spot spot, bool present) {
    constexpr u32 TILE_PIECES = 4, PIECE_PAIRS = 32;
    __shared__ float table[TILE_PIECES * PIECE_PAIRS * 16];
    const float *centre = m.turned + (u64)probe.list * m.width;
    float word_x = m.words[threadIdx.x % 16], word_y = m.words[16 + threadIdx.x % 16], sum = 0;
    for (u32 first = 0; first < m.pieces; first += TILE_PIECES) {
        u32 pieces = least(TILE_PIECES, m.pieces - first);
        for (u32 i = threadIdx.x; i < pieces * PIECE_PAIRS * 16; i += THREADS) {
            u32 column = 2 * (first * PIECE_PAIRS + i / 16);
            float x = 0, y = 0;
            if (column < m.width) {
                x = query[column], y = query[column + 1];
                if (!m.inner_product) x -= centre[column], y -= centre[column + 1];
            }
            table[i] = fmaf(y, word_y, x * word_x);
        }
        __syncthreads();
        for (u32 piece = 0; present && piece < pieces; piece++) {
            uint4 loaded = first_piece<uint4>(m, spot)[(first + piece) * LANES];
            u32 codes[] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
            for (u32 pair = 0; pair < PIECE_PAIRS; pair++) {
                sum += table[(piece * PIECE_PAIRS + pair) * 16 + (codes[pair / 8] >> pair % 8 * 4 & 15)];
            }
        }
        __syncthreads();
    }
    if (!present) return 0;
    float norm = cell<float>(m, spot, NORM_ROW), bound = fmaf(norm, fmaf(probe.square, norm, probe.norm), probe.constant);
    return fmaf(cell<float>(m, spot, ERROR_ROW), probe.error, fmaf(cell<float>(m, spot, SCALE_ROW), sum * probe.dot, bound));
}

// Cuts more than `keep` keys, of at most two for each thread, to the least. It returns a key that no other lies below.
__device__ inline u64 cut(u64 *keys, u32 *count, u32 keep) {
    u32 held = *count;
    u64 divide = dividing_key(keys, held, keep), own[2];
    for (u32 i = 0; i < 2; i++) own[i] = threadIdx.x + i * THREADS < held ? keys[threadIdx.x + i * THREADS] : LAST_KEY;
    if (threadIdx.x == 0) *count = 0;
    __syncthreads();
    for (u32 i = 0; i < 2; i++) {
        if (own[i] <= divide) keys[atomicAdd(count, 1u)] = own[i];
    }
    __syncthreads();
    if (threadIdx.x == 0) *count = keep; // it is more only if a key came twice
    return divide;
}

template <bool Product> __device__ inline void scan(const ScanArguments &a) {
    __shared__ u64 kept[MOST_KEPT + THREADS], limit;
    __shared__ u32 kept_count, groups[WARPS], sizes[WARPS];
    const Model &m = a.model;
    for (u32 number = blockIdx.x; number < a.count; number += gridDim.x) {
        Probe probe = a.probes[number];
        Search &search = a.searches[probe.search];
        const float *query = a.vectors + (u64)probe.search * m.width;
        auto hand_in = [&](bool wanted, u64 key) {
            u32 place = claim_place(&search.found, wanted);
            if (wanted && place < a.room) a.candidates[(u64)probe.search * a.room + place] = key;
        };
        Walk walk = {NONE, 0, 0};
        if (threadIdx.x == 0) {
            walk.next = load_acquire(unit<u32>(m.pool, a.directory) + probe.list);
            kept_count = 0;
        }
        for (;;) {
            if (threadIdx.x == 0) {
                walk.deal(m, groups, sizes);
                limit = load_relaxed(&search.limit);
            }
            __syncthreads();
            if (sizes[0] == 0) break;
            Spot spot = {groups[warp()], lane()};
            bool present = lane() < sizes[warp()];
            u32 slot = present ? load_relaxed(&cell<u32>(m, spot, SLOT_ROW)) : NONE;
            bool wanted = slot < a.slots && (!a.mask || a.mask[slot / 64] >> slot % 64 & 1);
            u64 key = make_key(Product ? product_bound(m, query, probe, spot, wanted) : wanted ? flat_score(m, query, spot) : 0, slot);
            wanted = wanted && search.lowest <= key && key <= limit;
            if (a.keep > MOST_KEPT) {
                hand_in(wanted, key);
            } else if (wanted) {
                kept[atomicAdd(&kept_count, 1u)] = key;
            }
            __syncthreads();
            if (kept_count > a.keep) {
                u64 divide = cut(kept, &kept_count, a.keep);
                if (threadIdx.x == 0) atomicMin(&search.limit, divide);
            }
        }
        if (warp() * LANES < kept_count) hand_in(threadIdx.x < kept_count, threadIdx.x < kept_count ? kept[threadIdx.x] : 0);
        __syncthreads();
    }
}

KERNEL scan_flat(ScanArguments a) { scan<false>(a); }

KERNEL scan_product(ScanArguments a) { scan<true>(a); }

KERNEL select_least(SelectArguments a) {
    __shared__ u32 taken;
    for (u32 i = blockIdx.x; i < a.count; i += gridDim.x) {
        const u64 *keys = a.candidates + (u64)i * a.room;
        u64 *results = a.results + (u64)i * (a.keep + 1);
        u32 found = a.searches ? a.searches[i].found : a.room, count = least(found, a.room);
        if (threadIdx.x == 0) results[0] = found, taken = 0;
        __syncthreads();
        u64 divide = count > a.keep ? dividing_key(keys, count, a.keep) : LAST_KEY;
        for (u32 j = threadIdx.x; j < count; j += THREADS) {
            if (keys[j] > divide) continue;
            u32 place = atomicAdd(&taken, 1u);
            if (place < a.keep) results[1 + place] = keys[j];
        }
        __syncthreads();
    }
}
