// Attention of many queries on a batch of cached keys, with a running softmax. Each lane is a query, so the softmax
// sums nothing across lanes, and both products take the cache a number at a time, with no need to transpose it.
// A query's result depends on no other's.
#pragma once

#include "cpu/kernels/cache_body.h"

INLINE void gather_as(CacheType type, float *to, const KeyBatch *batch, const char *pool) {
    for (int64_t key = 0; key < batch->rows->count; key++, to += batch->size) {
        const char *row = pool + batch->rows->offsets[key];
        prefetch_cached(1, type, batch, pool, key);
        EACH_VECTOR(batch->size, PUT(to, load_cached(type, row, at, live)));
    }
}

static void gather_cached(float *to, const KeyBatch *batch, const char *pool) { // [count, size]
    FOR_CACHE_TYPE(batch->type, gather_as(type, to, batch, pool));
}

// As gemm, for a b that is in L1 and needs no packing.
INLINE void multiply_in_place(void (*multiply)(Gemm *tile), const Gemm *g) {
    Gemm tile = *g;
    for (int64_t j = 0; j < g->n; j += PANEL) {
        tile.n = MIN(PANEL, g->n - j);
        tile.b.data = g->b.data + j;
        for (int64_t i = 0; i < g->m; i += TILE_ROWS) {
            tile.m = MIN(TILE_ROWS, g->m - i);
            tile.a.data = g->a.data + i * g->a.row_stride;
            tile.c = g->c + i * g->c_stride + j;
            multiply(&tile);
        }
    }
}

// The rest of this file works on one vector of queries, the one from lane `at` on. `scores` is [keys, QUERY_TILE].

static void hide_unseen_keys(const KeyRows *rows, const Queries *queries, int64_t at, float *scores) {
    const Masks positions = (Masks)load((const float *)queries->positions + at);
    const int32_t window = (int32_t)MIN(queries->window, INT32_MAX);
    for (int64_t key = 0; key < rows->count; key++) {
        float *own = scores + key * QUERY_TILE + at;
        Masks distance = positions - rows->positions[key];
        store(own, choose((distance >= 0) & (distance <= window), load(own), splat(-INFINITY)));
    }
}

// The largest scaled score so far. Two maxima are kept, so that one need not wait for the other.
INLINE Floats running_largest(const KeyBatch *batch, const Queries *queries, int64_t at, float *scores) {
    const int64_t count = batch->rows->count;
    if (!batch->is_seen_by_all) hide_unseen_keys(batch->rows, queries, at, scores);
    Floats even = splat(-INFINITY), odd = even;
    for (int64_t key = 0; key < count; key += 2) {
        even = at_least_each(load(scores + key * QUERY_TILE + at), even);
        odd = at_least_each(load(scores + MIN(key + 1, count - 1) * QUERY_TILE + at), odd);
    }
    return at_least_each(queries->scale * at_least_each(even, odd), load(queries->largest + at));
}

// Fades what the queries had summed and mixed under their old largest scores, and adds this batch's `total` weight.
INLINE void carry_softmax(const Queries *queries, int64_t size, int64_t at, Floats top, Floats total) {
    Floats before = load(queries->largest + at), fade = small_exponential(before - top);
    store(queries->largest + at, top);
    store(queries->sum + at, multiply_add(load(queries->sum + at), fade, total));
    if (largest_lane((top != before) & 1) == 0) return; // as is usual after the first few batches
    for (float *own = queries->mixed + at, *end = own + size * QUERY_TILE; own < end; own += QUERY_TILE)
        store(own, fade * load(own));
}

static void weigh_scores(const KeyBatch *batch, const Queries *queries, int64_t at, float *scores) {
    const Floats top = running_largest(batch, queries, at, scores), scale = splat(queries->scale);
    Floats total = {0};
    for (float *own = scores + at, *end = own + batch->rows->count * QUERY_TILE; own < end; own += QUERY_TILE) {
        Floats weight = small_exponential(multiply_add(load(own), scale, -top));
        store(own, weight);
        total += weight;
    }
    carry_softmax(queries, batch->size, at, top, total);
}

static void attend_by_columns(const KeyBatch *batch, const Queries *queries, float *scratch) {
    const int64_t size = batch->size, count = batch->rows->count, columns = round_up(queries->count, LANES);
    float *scores = scratch;                                   // [count, QUERY_TILE]
    float *cached = scratch + (int64_t)KEY_BATCH * QUERY_TILE; // [count, size]
    gather_cached(cached, batch, batch->keys);
    multiply_in_place(multiply_panel,
                      &(Gemm){count, columns, size, by_rows(cached, size), by_rows(queries->q, QUERY_TILE), scores,
                              QUERY_TILE, .accumulate = false});
    for (int64_t at = 0; at < columns; at += LANES) weigh_scores(batch, queries, at, scores);
    gather_cached(cached, batch, batch->values);
    multiply_in_place(multiply_panel,
                      &(Gemm){size, columns, count, by_columns(cached, size), by_rows(scores, QUERY_TILE),
                              queries->mixed, QUERY_TILE, .accumulate = true});
}
