// Changes to the lists. Only publish writes what a search can reach.
#include "common.cuh"

KERNEL insert_flat(InsertArguments a) {
    const Model &m = a.model;
    for (u32 i = first_task_of_warp(); i < a.count; i += warps_in_grid()) {
        Entry entry = a.entries[i];
        const float4 *vector = (const float4 *)(a.vectors + (u64)i * m.width);
        for (u32 piece = lane(); piece < m.pieces; piece += LANES) first_piece<float4>(m, entry.spot)[piece * LANES] = vector[piece];
        if (lane() == 0) {
            cell<u32>(m, entry.spot, SLOT_ROW) = entry.slot;
            cell<float>(m, entry.spot, SCALE_ROW) = a.scales[i];
        }
    }
}

// As quant.Rotation.Apply, by one warp.
__device__ inline void rotate(const Model &m, float *vector) {
#pragma unroll
    for (u32 pass = 0; pass < 3; pass++) {
        if (pass == 2 && m.span < m.width) {
            for (u32 i = lane(); i < m.width / 2; i += LANES) {
                float low = vector[i], high = vector[i + m.width / 2];
                vector[i] = (low + high) * 0.70710678f;
                vector[i + m.width / 2] = (low - high) * 0.70710678f;
            }
            __syncwarp();
        }
        float *values = vector + m.starts[pass];
        const float *factors = m.words + 32 + pass * m.span;
        for (u32 i = lane(); i < m.span; i += LANES) values[i] *= factors[i];
        __syncwarp();
        for (u32 gap = 1; gap < m.span; gap *= 2) {
            for (u32 pair = lane(); pair < m.span / 2; pair += LANES) {
                u32 i = 2 * pair - (pair & (gap - 1));
                float low = values[i], high = values[i + gap];
                values[i] = low + high;
                values[i + gap] = low - high;
            }
            __syncwarp();
        }
    }
}

__device__ inline u32 nearest_word(const float *words, float x, float y) {
    u32 best = NONE;
    for (u32 i = 0; i < 16; i++) {
        float dx = x - words[i], dy = y - words[16 + i];
        best = least(best, (__float_as_uint(fmaf(dy, dy, dx * dx)) & ~15u) | i);
    }
    return best & 15;
}

// Encodes as quant.Encoder does, which explains the factors. The vectors are overwritten.
KERNEL insert_product(InsertArguments a) {
    const Model &m = a.model;
    for (u32 i = first_task_of_warp(); i < a.count; i += warps_in_grid()) {
        Entry entry = a.entries[i];
        float *residual = a.vectors + (u64)i * m.width;
        const float *centroid = (const float *)first_piece_of_centroid(m, entry.list);
        double length = 0;
        for (u32 column = lane(); column < m.width; column += LANES) {
            float x = residual[column] = fmaf(a.scales[i], residual[column], -centroid[column / 4 * 4 * LANES + column % 4]);
            length += (double)x * x;
        }
        length = sqrt(sum_in_warp(length));
        __syncwarp();
        rotate(m, residual);

        double root = sqrt((double)m.width);
        float to_standard = root / (length > 1e-34 ? length : 1e-34), along = 0, squares = 0;
        for (u32 part = lane(); part < 4 * m.pieces; part += LANES) {
            u32 code = 0;
            for (u32 pair = 8 * part; pair < least(8 * part + 8, m.width / 2); pair++) {
                float x = residual[2 * pair] * to_standard, y = residual[2 * pair + 1] * to_standard;
                u32 word = nearest_word(m.words, x, y);
                code |= word << pair % 8 * 4;
                along += m.words[word] * x + m.words[16 + word] * y;
                squares += m.words[word] * m.words[word] + m.words[16 + word] * m.words[16 + word];
            }
            ((u32 *)(first_piece<uint4>(m, entry.spot) + part / 4 * LANES))[part % 4] = code;
        }
        along = sum_in_warp(along);
        squares = sum_in_warp(squares);
        if (lane() == 0) {
            double tangent_squared = (double)squares * m.width / along / along - 1;
            cell<u32>(m, entry.spot, SLOT_ROW) = entry.slot;
            cell<float>(m, entry.spot, NORM_ROW) = length;
            cell<float>(m, entry.spot, SCALE_ROW) = along > 1 ? length * root / along : 0;
            cell<float>(m, entry.spot, ERROR_ROW) = length * (along > 1 ? sqrt(tangent_squared > 0.04 ? tangent_squared : 0.04) : root);
        }
    }
}

// Rearrangement: copies entries to their new blocks.
KERNEL move_entries(MoveArguments a) {
    const Model &m = a.model;
    for (u32 i = first_task_of_warp(); i < a.count; i += warps_in_grid()) {
        Move move = a.moves[i];
        for (u32 piece = lane(); piece < m.pieces; piece += LANES) {
            first_piece<uint4>(m, move.to)[piece * LANES] = first_piece<uint4>(m, move.from)[piece * LANES];
        }
        if (lane() < m.rows) cell<u32>(m, move.to, lane()) = cell<u32>(m, move.from, lane());
    }
}

// Stores lengths and links, and removes entries by overwriting their slots.
KERNEL publish(PublishArguments a) {
    for (u32 i = blockIdx.x * THREADS + threadIdx.x; i < a.count; i += gridDim.x * THREADS) {
        Word word = a.words[i];
        store_release(unit<u32>(a.pool, word.unit) + word.index, word.value);
    }
}
