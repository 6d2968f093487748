// Attention on a batch of cached keys, with a running softmax. A query's result depends on no other query's.
#pragma once

#include "cpu/kernels/gemm_body.h"
#include "cpu/kernels/rows_body.h"
#include "graph/layers.h"

enum { KEY_TILE = 4, HEAD_TILE = LANES == 8 ? 2 : 3, MIX_VECTORS = 4 };

// `is_bf16` is a constant at each call, here and below.
INLINE Floats load_cached(const void *pool, int64_t at, int live, bool is_bf16) {
    return is_bf16 ? load_some_bf16((const uint16_t *)pool + at, live) : load_some((const float *)pool + at, live);
}

// ---- For a few heads of one token. Lanes run along a head, and the cache is read where it lies.

// The last tile repeats the last key, whose extra scores are never used.
INLINE void score_keys(int heads, bool is_bf16, const KeyBatch *batch, const float *q, float *scores) {
    const int64_t size = batch->size, last = batch->count - 1;
    for (int64_t key = 0; key <= last; key += KEY_TILE) {
        Floats sums[HEAD_TILE][KEY_TILE] = {0};
        int64_t offsets[KEY_TILE];
        UNROLLED for (int i = 0; i < KEY_TILE; i++) offsets[i] = batch->offsets[MIN(key + i, last)];
        EACH_VECTOR(size, {
            UNROLLED for (int i = 0; i < KEY_TILE; i++) {
                Floats k = load_cached(batch->keys, offsets[i] + at, live, is_bf16);
                UNROLLED for (int h = 0; h < heads; h++) sums[h][i] = multiply_add(GET(q + h * size), k, sums[h][i]);
            }
        });
        UNROLLED for (int64_t h = 0; h < heads; h++) store_sums_of_four(scores + h * KEY_BATCH + key, sums[h]);
    }
}

INLINE void mix_values(int heads, int vectors, int live, bool is_bf16, const KeyBatch *batch, const float *weights,
                       const float *fades, float *mixed, int64_t at) {
    Floats sums[HEAD_TILE][MIX_VECTORS];
    UNROLLED for (int h = 0; h < heads; h++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) sums[h][v] =
            fades[h] * load_some(mixed + h * batch->size + at + v * LANES, live);
    }
    for (int64_t key = 0; key < batch->count; key++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            Floats value = load_cached(batch->values, batch->offsets[key] + at + v * LANES, live, is_bf16);
            UNROLLED for (int64_t h = 0; h < heads; h++) sums[h][v] =
                multiply_add(splat(weights[h * KEY_BATCH + key]), value, sums[h][v]);
        }
    }
    UNROLLED for (int h = 0; h < heads; h++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++)
            store_some(mixed + h * batch->size + at + v * LANES, sums[h][v], live);
    }
}

INLINE void attend_with_heads(int heads, bool is_bf16, const KeyBatch *batch, const Queries *queries, int64_t first) {
    const int64_t size = batch->size, stride = (int64_t)MIX_VECTORS * LANES;
    float scores[HEAD_TILE * KEY_BATCH], fades[HEAD_TILE], *mixed = queries->mixed + first * size;
    score_keys(heads, is_bf16, batch, queries->q + first * size, scores);
    for (int64_t h = 0; h < heads; h++) {
        float *own = scores + h * KEY_BATCH, before = queries->largest[first + h];
        float top = queries->scale * largest(batch->count, own);
        queries->largest[first + h] = top = top > before ? top : before;
        fades[h] = exponential(splat(before - top))[0];
        queries->sum[first + h] =
            queries->sum[first + h] * fades[h] + exp_sum(batch->count, own, own, queries->scale, top);
    }
    int64_t at = 0;
    for (; at + stride <= size; at += stride)
        mix_values(heads, MIX_VECTORS, LANES, is_bf16, batch, scores, fades, mixed, at);
    for (; at < size; at += LANES)
        mix_values(heads, 1, (int)MIN(LANES, size - at), is_bf16, batch, scores, fades, mixed, at);
}

INLINE void attend_in_tiles(bool is_bf16, const KeyBatch *batch, const Queries *queries) {
    for (int64_t first = 0; first < queries->count; first += HEAD_TILE) {
        if (queries->count - first >= HEAD_TILE)
            attend_with_heads(HEAD_TILE, is_bf16, batch, queries, first);
        else if (queries->count - first == 2)
            attend_with_heads(2, is_bf16, batch, queries, first);
        else
            attend_with_heads(1, is_bf16, batch, queries, first);
    }
}

static void attend_by_rows(const KeyBatch *batch, const Queries *queries) {
    if (batch->is_bf16)
        attend_in_tiles(true, batch, queries);
    else
        attend_in_tiles(false, batch, queries);
}

// ---- For many queries. Each lane is one of them, so the softmax sums nothing across lanes, and both products take
// the cache a number at a time, with no need to transpose it.

static void gather_cached(float *to, const KeyBatch *batch, const void *pool) { // [count, size]
    for (int64_t key = 0; key < batch->count; key++, to += batch->size) {

        if (batch->is_bf16)
            widen(batch->size, to, (const uint16_t *)pool + batch->offsets[key]);
        else
            memcpy(to, (const float *)pool + batch->offsets[key], batch->size * sizeof *to);
    }
}

// As gemm, for a b that is in L1 and needs no packing.
static void multiply_in_place(const Gemm *g) {
    Gemm tile = *g;
    for (int64_t j = 0; j < g->n; j += PANEL) {
        tile.n = MIN(PANEL, g->n - j);
        tile.b.data = g->b.data + j;
        for (int64_t i = 0; i < g->m; i += TILE_ROWS) {
            tile.m = MIN(TILE_ROWS, g->m - i);
            tile.a.data = g->a.data + i * g->a.row_stride;
            tile.c = g->c + i * g->c_stride + j;
            multiply_panel(&tile);
        }
    }
}

// Turns the scores of one vector of queries into weights, and fades what those queries had mixed before.
static void weigh_scores(const KeyBatch *batch, const Queries *queries, int64_t at, float *scores) {
    Masks positions = (Masks)load((const float *)queries->positions + at);
    Floats before = load(queries->largest + at), top = splat(-INFINITY), total = {0};
    const int32_t window = (int32_t)MIN(queries->window, INT32_MAX);
    for (int64_t key = 0; key < batch->count; key++) {
        float *own = scores + key * QUERY_TILE + at;
        Floats score = load(own);
        if (!batch->is_seen_by_all) {
            Masks distance = positions - batch->positions[key];
            store(own, score = choose((distance >= 0) & (distance <= window), score, splat(-INFINITY)));
        }
        top = at_least_each(score, top);
    }
    top = at_least_each(queries->scale * top, before);
    const Floats scale = splat(queries->scale);
    for (float *own = scores + at, *end = own + batch->count * QUERY_TILE; own < end; own += QUERY_TILE) {
        Floats weight = small_exponential(multiply_add(load(own), scale, -top));
        store(own, weight);
        total += weight;
    }
    Floats fade = small_exponential(before - top);
    store(queries->largest + at, top);
    store(queries->sum + at, multiply_add(load(queries->sum + at), fade, total));
    for (float *own = queries->mixed + at, *end = own + batch->size * QUERY_TILE; own < end; own += QUERY_TILE)
        store(own, fade * load(own));
}

static void attend_by_columns(const KeyBatch *batch, const Queries *queries, float *scratch) {
    const int64_t size = batch->size, columns = round_up(queries->count, LANES);
    float *scores = scratch, *cached = scratch + (int64_t)KEY_BATCH * QUERY_TILE; // [count, QUERY_TILE], [count, size]
    gather_cached(cached, batch, batch->keys);
    multiply_in_place(&(Gemm){batch->count, columns, size, by_rows(cached, size), by_rows(queries->q, QUERY_TILE),
                              scores, QUERY_TILE, false});
    for (int64_t at = 0; at < columns; at += LANES) weigh_scores(batch, queries, at, scores);
    gather_cached(cached, batch, batch->values);
    multiply_in_place(&(Gemm){size, columns, batch->count, by_columns(cached, size), by_rows(scores, QUERY_TILE),
                              queries->mixed, QUERY_TILE, true});
}
