// Changes to the lists. Only publish writes what a search can reach.
#include "levels.cuh"
#include "score.cuh"

// Stores each vector, and its residual as levels.
LEAN_KERNEL(2) insert_flat(InsertArguments a) {
    const Model &m = a.model;
    for (u32 i = first_task_of_warp(); i < a.count; i += warps_in_grid()) {
        Entry entry = a.entries[i];
        float scale = a.scales[i];
        const float4 *vector = row_of(m, a.vectors, i), *centre = row_of(m, m.centres, entry.list);
        for (u32 part = lane(); part < m.width / 4; part += LANES) vector_of(m, entry.spot)[part] = vector[part];
        auto columns = [&](u32 part) { return residual_of(vector[part], scale, centre[part]); };
        auto store = [&](u32 part, u32 word) { code_word(m, entry.spot, part) = word; };
        Rounded residual = round_to_levels<LANES>(m, columns, store);
        if (lane() == 0) {
            slot_of(m, entry.spot) = entry.slot;
            factors_of(m, entry.spot) = {residual.length, residual.step, residual.loss, scale};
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
        const float *centroid = (const float *)centroid_of(m, entry.list);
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
        for (u32 part = lane(); part < m.pieces * PRODUCT_PIECE_WORDS; part += LANES) {
            u32 code = 0;
            for (u32 pair = 8 * part; pair < least(8 * part + 8, m.width / 2); pair++) {
                float x = residual[2 * pair] * to_standard, y = residual[2 * pair + 1] * to_standard;
                u32 word = nearest_word(m.words, x, y);
                code |= word << pair % 8 * 4;
                along += m.words[word] * x + m.words[16 + word] * y;
                squares += m.words[word] * m.words[word] + m.words[16 + word] * m.words[16 + word];
            }
            code_word(m, entry.spot, part) = code;
        }
        along = sum_in_warp(along);
        squares = sum_in_warp(squares);
        if (lane() == 0) {
            double tangent_squared = (double)squares * m.width / along / along - 1;
            float scale = along > 1 ? length * root / along : 0;
            float error = length * (along > 1 ? sqrt(greatest(tangent_squared, 0.04)) : root);
            slot_of(m, entry.spot) = entry.slot;
            factors_of(m, entry.spot) = {(float)length, scale, error, a.scales[i]};
        }
    }
}

// Rearrangement: copies entries to their new blocks.
KERNEL move_entries(MoveArguments a) {
    const Model &m = a.model;
    for (u32 i = first_task_of_warp(); i < a.count; i += warps_in_grid()) {
        Move move = a.moves[i];
        for (u32 word = lane(); word < m.pieces * m.piece_words; word += LANES) code_word(m, move.to, word) = code_word(m, move.from, word);
        if (!m.product_codes) {
            for (u32 part = lane(); part < m.width / 4; part += LANES) vector_of(m, move.to)[part] = vector_of(m, move.from)[part];
        }
        if (lane() == 0) {
            slot_of(m, move.to) = slot_of(m, move.from);
            factors_of(m, move.to) = factors_of(m, move.from);
        }
    }
}

// Stores lengths and links, and removes entries by overwriting their slots.
KERNEL publish(PublishArguments a) {
    for (u32 i = first_task_of_thread(); i < a.count; i += threads_in_grid()) {
        Word word = a.words[i];
        store_release(unit<u32>(a.pool, word.unit) + word.index, word.value);
    }
}
