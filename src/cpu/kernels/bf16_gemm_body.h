// Matrix products whose operands are rounded to bf16, and whose sums are f32. They are blocked as gemm_body.h's are.
// A processor's bf16 dot product takes two neighbours along k at once, so both operands are packed as such pairs, a
// word each, with the earlier number in the low half. An odd k ends with a zero.
//
// The including file defines dot_pairs(a, b, sums), pair_up(low, high) and narrow_pairs(first, second). The last turns
// two vectors of neighbouring numbers into one of pairs.
#pragma once

#include "cpu/kernels/gemm_body.h"

static __attribute__((noinline)) void multiply_panel_of_pairs(Gemm *tile) { multiply_panel_by(dot_pairs, tile); }

// to [k / 2] from k neighbouring numbers.
INLINE void pair_along(float *to, const float *from, int64_t k) {
    int64_t p = 0;
    for (; p + 2 * (int64_t)LANES <= k; p += 2 * (int64_t)LANES)
        store(to + p / 2, narrow_pairs(load(from + p), load(from + p + LANES)));
    if (p == k) return;
    Floats first = load_first(from + p, (int)MIN(LANES, k - p));
    Floats second = load_first(from + p + LANES, (int)MAX(0, k - p - LANES));
    store_first(to + p / 2, narrow_pairs(first, second), (int)(k - p + 1) / 2);
}

INLINE Floats load_in_row(Matrix x, int64_t offset, int live) {
    return x.bf16 ? load_some_bf16(x.bf16 + offset, live) : load_some(x.data + offset, live);
}

// to [n / width, k / 2, width], from x [k, n] whose rows are each contiguous.
INLINE void pair_across(int64_t width, float *to, Matrix x, int64_t k, int64_t n) {
    const int64_t pairs = divide_up(k, 2), words = x.bf16 ? n / 2 : n;
    for (int64_t p = 0; p < k; p += 2) {
        for (int64_t next = p + ROWS_AHEAD; next < MIN(k, p + ROWS_AHEAD + 2); next++) {
            Matrix ahead = matrix_from(x, next, 0);
            prefetch_row(x.bf16 ? (const float *)ahead.bf16 : ahead.data, words);
        }
        EACH_VECTOR(n, {
            Floats low = load_in_row(x, p * x.row_stride + at, live);
            Floats high = p + 1 < k ? load_in_row(x, (p + 1) * x.row_stride + at, live) : splat(0);
            store(to + (at / width * pairs + p / 2) * width + at % width, pair_up(low, high));
        });
    }
}

// to [n / PANEL, k / 2, PANEL]. `room` holds PANEL columns of pairs.
static void pack_b_as_pairs(float *to, Matrix b, int64_t k, int64_t n, float *room) {
    const int64_t pairs = divide_up(k, 2);
    if (b.column_stride == 1) {
        pair_across(PANEL, to, b, k, n);
        return;
    }
    for (int64_t j = 0; j < n; j += PANEL) {
        const Matrix panel = matrix_from(b, 0, j);
        const int64_t columns = MIN(PANEL, n - j);
        if (b.bf16) { // which is pairs already
            pack_columns(to + j * pairs, (const float *)panel.bf16, b.column_stride / 2, pairs, columns);
            continue;
        }
        for (int64_t column = 0; column < columns; column++) {
            const float *from = panel.data + column * b.column_stride;
            if (j + column + 2 < n) prefetch_row(from + 2 * b.column_stride, k);
            pair_along(room + column * pairs, from, k);
        }
        pack_columns(to + j * pairs, room, pairs, pairs, columns);
    }
}

// The strip of a from row i on, as pairs. If a's columns are contiguous, GEMM_BLOCK_M rows are packed at a time.
INLINE Matrix strip_as_pairs(float *room, const Gemm *block, int64_t i) {
    const Matrix a = matrix_from(block->a, i, 0);
    const int64_t pairs = divide_up(block->k, 2);
    if (a.column_stride != 1) {
        if (i % GEMM_BLOCK_M == 0)
            pair_across(GEMM_BLOCK_M, room, transposed_matrix(a), block->k, MIN(GEMM_BLOCK_M, block->m - i));
        return by_columns(room + i % GEMM_BLOCK_M, GEMM_BLOCK_M);
    }
    for (int64_t row = 0; row < MIN(TILE_ROWS, block->m - i); row++)
        pair_along(room + row * pairs, a.data + row * a.row_stride, block->k);
    return by_rows(room, pairs);
}

// At most GEMM_BLOCK_K deep and GEMM_BF16_BLOCK_N wide.
static void multiply_block_in_bf16(const Gemm *block, float *scratch) {
    const int64_t pairs = divide_up(block->k, 2);
    float *packed_b = scratch, *room = scratch + (int64_t)GEMM_BLOCK_K / 2 * GEMM_BF16_BLOCK_N;
    pack_b_as_pairs(packed_b, block->b, block->k, block->n, room);
    Gemm tile = *block;
    tile.k = pairs;
    for (int64_t i = 0; i < block->m; i += TILE_ROWS) {
        tile.m = MIN(TILE_ROWS, block->m - i);
        tile.a = strip_as_pairs(room, block, i);
        for (int64_t j = first_wanted_column(block, i); j < block->n; j += tile.n) {
            prefetch_next_strip(block, i, j);
            tile.n = MIN(PANEL - j % PANEL, block->n - j);
            tile.b = panel_from(packed_b, pairs, j);
            tile.c = block->c + i * block->c_stride + j;
            multiply_panel_of_pairs(&tile);
        }
    }
}

static void gemm_in_bf16(const Gemm *g, float *scratch) {
    multiply_in_blocks(multiply_block_in_bf16, GEMM_BF16_BLOCK_N, g, scratch);
}
