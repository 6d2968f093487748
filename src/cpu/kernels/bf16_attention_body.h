// prompt_attention_body.h's kernel with both products in bf16, as a GPU's flash attention has them. The softmax's sums
// stay in f32. Queries come as pairs of channels, [size / 2, QUERY_TILE], and a head is whole groups of 32 channels.
#pragma once

#include "cpu/kernels/bf16_gemm_body.h"
#include "cpu/kernels/prompt_attention_body.h"

// to [count, size / 2]: pairs of channels
INLINE void gather_key_pairs(CacheType type, float *to, const KeyBatch *batch) {
    for (int64_t key = 0; key < batch->rows->count; key++) {
        const char *row = batch->keys + batch->rows->offsets[key];
        prefetch_cached(1, type, batch, batch->keys, key);
        for (int64_t at = 0; at < batch->size; at += 2 * (int64_t)LANES, to += LANES) {
            if (type == CACHE_BF16)
                store(to, load((const float *)row + at / 2));
            else
                store(to, narrow_pairs(load_cached(type, row, at, LANES), load_cached(type, row, at + LANES, LANES)));
        }
    }
}

// to [count / 2, size]: pairs of keys. An odd last one is repeated, and gets no weight the second time.
INLINE void gather_value_pairs(CacheType type, float *to, const KeyBatch *batch) {
    const KeyRows *rows = batch->rows;
    for (int64_t key = 0; key < rows->count; key += 2) {
        const char *first = batch->values + rows->offsets[key];
        const char *second = batch->values + rows->offsets[MIN(key + 1, rows->count - 1)];
        prefetch_cached(2, type, batch, batch->values, key);
        for (int64_t at = 0; at < batch->size; at += LANES, to += LANES)
            store(to, pair_up(load_cached(type, first, at, LANES), load_cached(type, second, at, LANES)));
    }
}

// 2 to the power of x, for x up to 0, to 1 part in 10,000: far finer than bf16.
INLINE Floats rough_power_of_two(Floats x) {
    const float rounder = 0x1.8p23F + 127; // adding it leaves the exponent's field in the low bits
    x = at_least(x, -127);                 // where that field is 0, and so the result
    Floats shifted = x + rounder, fraction = x - (shifted - rounder);
    Floats series = multiply_add(fraction, splat(0.05517166F), splat(0.24261113F));
    series = multiply_add(series, fraction, splat(0.69326097F));
    series = multiply_add(series, fraction, splat(0.99992807F));
    return series * (Floats)((Words)shifted << 23);
}

// As weigh_scores. Each two keys' weights go, as pairs, to the row of the first of them.
static void weigh_scores_as_pairs(const KeyBatch *batch, const Queries *queries, int64_t at, float *scores) {
    const float log2_e = 1.44269504F;
    const int64_t count = batch->rows->count;
    const Floats top = running_largest(batch, queries, at, scores);
    const Floats scale = splat(queries->scale * log2_e), shift = top * -log2_e;
    Floats total = {0};
    if (count % 2) store(scores + count * QUERY_TILE + at, splat(-INFINITY));
    for (float *own = scores + at, *end = own + count * QUERY_TILE; own < end; own += 2 * (int64_t)QUERY_TILE) {
        Floats first = rough_power_of_two(multiply_add(load(own), scale, shift));
        Floats second = rough_power_of_two(multiply_add(load(own + QUERY_TILE), scale, shift));
        store(own, pair_up(first, second));
        total += first + second;
    }
    carry_softmax(queries, batch->size, at, top, total);
}

static void attend_by_columns_in_bf16(const KeyBatch *batch, const Queries *queries, float *scratch) {
    const int64_t size = batch->size, count = batch->rows->count, columns = round_up(queries->count, LANES);
    float *scores = scratch; // [count, QUERY_TILE]
    float *cached = scratch + (int64_t)KEY_BATCH * QUERY_TILE;
    FOR_CACHE_TYPE(batch->type, gather_key_pairs(type, cached, batch));
    multiply_in_place(multiply_panel_of_pairs,
                      &(Gemm){count, columns, size / 2, by_rows(cached, size / 2), by_rows(queries->q, QUERY_TILE),
                              scores, QUERY_TILE, .accumulate = false});
    for (int64_t at = 0; at < columns; at += LANES) weigh_scores_as_pairs(batch, queries, at, scores);
    FOR_CACHE_TYPE(batch->type, gather_value_pairs(type, cached, batch));
    multiply_in_place(multiply_panel_of_pairs, &(Gemm){size, columns, divide_up(count, 2), by_columns(cached, size),
                                                       by_rows(scores, 2 * (int64_t)QUERY_TILE), queries->mixed,
                                                       QUERY_TILE, .accumulate = true});
}
