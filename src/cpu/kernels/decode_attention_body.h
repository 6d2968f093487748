// Attention of one token's heads on a batch of cached keys, with a running softmax. Lanes run along a head, and the
// cache is read where it lies. A head's result depends on no other's.
#pragma once

#include "cpu/kernels/cache_body.h"
#include "cpu/kernels/rows_body.h"

enum { KEY_TILE = 4, HEAD_TILE = TILE_VECTORS, MIX_VECTORS = 4 };

// `heads` and `type` are constants at each call, here and below. The last tile may go past the last key, and
// those scores are never used.
INLINE void score_keys(int heads, CacheType type, const KeyBatch *batch, const float *q, float *scores) {
    const int64_t size = batch->size, last = batch->rows->count - 1;
    for (int64_t key = 0; key <= last; key += KEY_TILE) {
        Floats sums[HEAD_TILE][KEY_TILE] = {0};
        const char *rows[KEY_TILE];
        UNROLLED for (int i = 0; i < KEY_TILE; i++) rows[i] = batch->keys + batch->rows->offsets[key + i];
        prefetch_cached(KEY_TILE, type, batch, batch->keys, key);
        EACH_VECTOR(size, {
            UNROLLED for (int i = 0; i < KEY_TILE; i++) {
                Floats k = load_cached(type, rows[i], at, live);
                UNROLLED for (int h = 0; h < heads; h++) sums[h][i] = multiply_add(GET(q + h * size), k, sums[h][i]);
            }
        });
        UNROLLED for (int64_t h = 0; h < heads; h++) store_sums_of_four(scores + h * KEY_BATCH + key, sums[h]);
    }
}

INLINE void mix_values(int heads, int vectors, int live, CacheType type, const KeyBatch *batch, const float *weights,
                       const float *fades, float *mixed, int64_t at) {
    Floats sums[HEAD_TILE][MIX_VECTORS];
    UNROLLED for (int h = 0; h < heads; h++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) sums[h][v] =
            fades[h] * load_some(mixed + h * batch->size + at + v * LANES, live);
    }
    for (int64_t key = 0; key < batch->rows->count; key++) {
        const char *row = batch->values + batch->rows->offsets[key];
        if (at == 0) prefetch_cached(1, type, batch, batch->values, key);
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            Floats value = load_cached(type, row, at + v * LANES, live);
            UNROLLED for (int64_t h = 0; h < heads; h++) sums[h][v] =
                multiply_add(splat(weights[h * KEY_BATCH + key]), value, sums[h][v]);
        }
    }
    UNROLLED for (int h = 0; h < heads; h++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++)
            store_some(mixed + h * batch->size + at + v * LANES, sums[h][v], live);
    }
}

// Turns the heads' scores into weights. `fades` gets how much what each had mixed before must fade. Each stage waits on
// the one before, so all the heads take it together.
INLINE void weigh_rows(int heads, const Queries *queries, int64_t first, int64_t count, float *scores, float *fades) {
    float tops[HEAD_TILE];
    UNROLLED for (int64_t h = 0; h < heads; h++) {
        float *own = scores + h * KEY_BATCH;
        for (int64_t key = count; key < KEY_BATCH; key++) own[key] = -INFINITY;
        Floats best = splat(-INFINITY);
        UNROLLED for (int at = 0; at < KEY_BATCH; at += LANES) best = at_least_each(load(own + at), best);
        tops[h] = MAX(queries->scale * largest_of_lanes(best), queries->largest[first + h]);
    }
    UNROLLED for (int64_t h = 0; h < heads; h++) {
        float *own = scores + h * KEY_BATCH, before = queries->largest[first + h];
        Floats total = {0};
        for (int at = 0; at < KEY_BATCH; at += LANES) {
            Floats weights = small_exponential(multiply_add(load(own + at), splat(queries->scale), splat(-tops[h])));
            store(own + at, weights);
            total += weights;
        }
        fades[h] = tops[h] == before ? 1 : small_exponential(splat(before - tops[h]))[0];
        queries->largest[first + h] = tops[h];
        queries->sum[first + h] = queries->sum[first + h] * fades[h] + sum_lanes(total);
    }
}

INLINE void attend_with_heads(int heads, CacheType type, const KeyBatch *batch, const Queries *queries, int64_t first) {
    const int64_t size = batch->size, stride = (int64_t)MIX_VECTORS * LANES;
    float scores[HEAD_TILE * KEY_BATCH], fades[HEAD_TILE], *mixed = queries->mixed + first * size;
    score_keys(heads, type, batch, queries->q + first * size, scores);
    weigh_rows(heads, queries, first, batch->rows->count, scores, fades);
    int64_t at = 0;
    for (; at + stride <= size; at += stride)
        mix_values(heads, MIX_VECTORS, LANES, type, batch, scores, fades, mixed, at);
    for (; at < size; at += LANES)
        mix_values(heads, 1, (int)MIN(LANES, size - at), type, batch, scores, fades, mixed, at);
}

INLINE void attend_in_tiles(CacheType type, const KeyBatch *batch, const Queries *queries) {
    for (int64_t first = 0; first < queries->count; first += HEAD_TILE) {
        int64_t heads = MIN(HEAD_TILE, queries->count - first);
        if (heads == HEAD_TILE)
            attend_with_heads(HEAD_TILE, type, batch, queries, first);
        else if (heads == 3 && HEAD_TILE > 3)
            attend_with_heads(3, type, batch, queries, first);
        else if (heads == 2 && HEAD_TILE > 2)
            attend_with_heads(2, type, batch, queries, first);
        else
            attend_with_heads(1, type, batch, queries, first);
    }
}

static void attend_by_rows(const KeyBatch *batch, const Queries *queries) {
    FOR_CACHE_TYPE(batch->type, attend_in_tiles(type, batch, queries));
}
