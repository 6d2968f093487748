// Matrix products. A block of b is packed into panels that stay in L2. Strips of TILE_ROWS rows of a stay in L1 while
// they meet each panel, and a tile of c is summed in registers.
#pragma once

#include "cpu/kernels/math_body.h"

enum { TILE_ROWS = 6, PANEL = TILE_VECTORS * LANES, LINE = 16 };

#if LANES == 1
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

INLINE float *aligned_to_line(float *scratch) { return scratch + -((uintptr_t)scratch / sizeof(float)) % LINE; }

typedef Floats (*MultiplyAdd)(Floats a, Floats b, Floats sums);

// `product`, `rows` and `vectors` are constants at each call. `live` is the lanes in use in the last vector.
ALWAYS_INLINE void multiply_tile(MultiplyAdd product, int rows, int vectors, int live, const Gemm *tile) {
    const float *a = tile->a.data, *b = tile->b.data;
    const int64_t a_row = tile->a.row_stride, a_step = tile->a.column_stride, b_step = tile->b.row_stride;
    float *c = tile->c;
    const int64_t c_stride = tile->c_stride;
    Floats sums[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            sums[row][v] = splat(0);
            __builtin_prefetch(c + row * c_stride + v * LANES, 1);
        }
    }
#pragma GCC unroll 2
    for (int64_t left = tile->k; left > 0; left--, a += a_step, b += b_step) {
        Floats columns[TILE_VECTORS];
        UNROLLED for (int64_t v = 0; v < vectors; v++) columns[v] = load_some(b + v * LANES, live);
        UNROLLED for (int row = 0; row < rows; row++) {
            Floats factor = splat(a[row * a_row]);
            UNROLLED for (int v = 0; v < vectors; v++) sums[row][v] = product(factor, columns[v], sums[row][v]);
        }
    }
    const bool accumulate = tile->accumulate;
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            float *out = c + row * c_stride + v * LANES;
            store_some(out, accumulate ? sums[row][v] + load_some(out, live) : sums[row][v], live);
        }
    }
}

ALWAYS_INLINE void multiply_rows(MultiplyAdd product, int rows, Gemm *tile) {
    int64_t whole = tile->n / LANES;
    if (whole == TILE_VECTORS)
        multiply_tile(product, rows, TILE_VECTORS, LANES, tile);
    else if (whole >= 2)
        multiply_tile(product, rows, 2, LANES, tile);
    for (int64_t done = whole == TILE_VECTORS ? PANEL : whole >= 2 ? 2 * LANES : 0; done < tile->n; done += LANES) {
        Gemm rest = *tile;
        rest.b.data += done;
        rest.c += done;
        multiply_tile(product, rows, 1, (int)MIN(LANES, tile->n - done), &rest);
    }
}

// At most TILE_ROWS rows and PANEL columns, with b's columns adjacent.
ALWAYS_INLINE void multiply_panel_by(MultiplyAdd product, Gemm *tile) {
    switch (tile->m) {
    case 1: multiply_rows(product, 1, tile); break;
    case 2: multiply_rows(product, 2, tile); break;
    case 3: multiply_rows(product, 3, tile); break;
    case 4: multiply_rows(product, 4, tile); break;
    case 5: multiply_rows(product, 5, tile); break;
    default: multiply_rows(product, TILE_ROWS, tile);
    }
}

static __attribute__((noinline)) void multiply_panel(Gemm *tile) { multiply_panel_by(multiply_add, tile); }

// to [k, PANEL] from n <= PANEL columns that are each contiguous.
static void pack_columns(float *to, const float *from, int64_t stride, int64_t k, int64_t n) {
    int64_t whole_k = k - k % TRANSPOSE_SIZE, whole_n = n - n % TRANSPOSE_SIZE;
    for (int64_t j = 0; j < whole_n; j += TRANSPOSE_SIZE)
        for (int64_t p = 0; p < whole_k; p += TRANSPOSE_SIZE)
            transpose_square(to + p * PANEL + j, PANEL, from + j * stride + p, stride);
    for (int64_t j = 0; j < n; j++)
        for (int64_t p = j < whole_n ? whole_k : 0; p < k; p++) to[p * PANEL + j] = from[j * stride + p];
}

// Rows that lie far apart defeat the hardware's prefetcher.
INLINE void prefetch_row(const float *row, int64_t n) {
    for (int64_t j = 0; j < n; j += LINE) __builtin_prefetch(row + j);
}

enum { ROWS_AHEAD = 8 };

// As pack_columns, from bf16. Two neighbours make one word, so there is half as much to transpose. The words go to the
// panel's second half, and each row of them is then spread over two.
static void widen_columns(float *to, const uint16_t *from, int64_t stride, int64_t k, int64_t n) {
    float *pairs = to + k / 2 * PANEL;
    pack_columns(pairs, (const float *)from, stride / 2, k / 2, n);
    for (int64_t p = 0; p < k / 2; p++) {
        UNROLLED for (int64_t j = 0; j < PANEL; j += LANES) {
            Words pair = (Words)load(pairs + p * PANEL + j);
            store(to + 2 * p * PANEL + j, (Floats)(pair << 16));
            store(to + (2 * p + 1) * PANEL + j, (Floats)(pair & 0xFFFF0000));
        }
    }
}

// As pack_b, from rows of bf16 that are each contiguous.
static void widen_rows(float *to, Matrix b, int64_t k, int64_t n) {
    for (int64_t p = 0; p < k; p++) {
        const uint16_t *row = b.bf16 + p * b.row_stride;
        if (p + ROWS_AHEAD < k) prefetch_row((const float *)(row + ROWS_AHEAD * b.row_stride), n / 2);
        float *panels = to + p * PANEL;
        int64_t j = 0;
        for (; j + LANES <= n; j += LANES) store(panels + j / PANEL * PANEL * k + j % PANEL, load_bf16(row + j));
        for (; j < n; j++) panels[j / PANEL * PANEL * k + j % PANEL] = bf16_to_float(row[j]);
    }
}

// to [n / PANEL, k, PANEL]. bf16 is widened here, so that frozen weights need no f32 copy.
static void pack_b(float *to, Matrix b, int64_t k, int64_t n) {
    if (b.column_stride != 1) {
        for (int64_t j = 0; j < n; j += PANEL) {
            Matrix panel = matrix_from(b, 0, j);
            if (b.bf16)
                widen_columns(to + j * k, panel.bf16, b.column_stride, k, MIN(PANEL, n - j));
            else
                pack_columns(to + j * k, panel.data, b.column_stride, k, MIN(PANEL, n - j));
        }
        return;
    }
    if (b.bf16) {
        widen_rows(to, b, k, n);
        return;
    }
    for (int64_t p = 0; p < k; p++) {
        const float *row = b.data + p * b.row_stride;
        if (p + ROWS_AHEAD < k) prefetch_row(row + ROWS_AHEAD * b.row_stride, n);
        EACH_VECTOR(n, store(to + at / PANEL * PANEL * k + p * PANEL + at % PANEL, GET(row)));
    }
}

// to [m / TILE_ROWS, k, TILE_ROWS], from a matrix whose columns are contiguous.
static void pack_a(float *to, Matrix a, int64_t m, int64_t k) {
    for (int64_t p = 0; p < k; p++) {
        const float *column = a.data + p * a.column_stride;
        if (p + ROWS_AHEAD < k) prefetch_row(column + ROWS_AHEAD * a.column_stride, m);
        int64_t i = 0;
        for (; i + TILE_ROWS <= m; i += TILE_ROWS)
            memcpy(to + i * k + p * TILE_ROWS, column + i, TILE_ROWS * sizeof *to);
        for (int64_t row = 0; i + row < m; row++) to[i * k + p * TILE_ROWS + row] = column[i + row];
    }
}

// Where the strip from row i on starts. In a triangle, that is the first half of a panel that reaches the diagonal.
INLINE int64_t first_wanted_column(const Gemm *block, int64_t i) {
    enum { HALF_PANEL = PANEL / 2 };
    return block->is_triangle ? MAX(0, i - block->diagonal_row) / HALF_PANEL * HALF_PANEL : 0;
}

// A packed b of this depth, from column j to the end of its panel.
INLINE Matrix panel_from(const float *packed, int64_t depth, int64_t j) {
    return by_rows(packed + (j - j % PANEL) * depth + j % PANEL, PANEL);
}

// The strip after the one from row i on is fetched while that meets the panels, some rows at each.
INLINE void prefetch_next_strip(const Gemm *block, int64_t i, int64_t column) {
    if (block->a.column_stride != 1) return;
    const int64_t rows_each = divide_up(TILE_ROWS, divide_up(block->n, PANEL)), first = column / PANEL * rows_each;
    for (int64_t row = first; row < MIN(TILE_ROWS, first + rows_each) && i + TILE_ROWS + row < block->m; row++)
        prefetch_row(block->a.data + (i + TILE_ROWS + row) * block->a.row_stride, block->k);
}

// At most GEMM_BLOCK_K deep and GEMM_BLOCK_N wide.
static void multiply_block(const Gemm *block, float *scratch) {
    float *packed_b = scratch, *packed_a = scratch + (int64_t)GEMM_BLOCK_K * GEMM_BLOCK_N;
    bool packs_a = block->a.column_stride != 1;
    bool packs_b = block->b.bf16 || block->b.column_stride != 1 || block->m > GEMM_FEW_ROWS;
    if (packs_b) pack_b(packed_b, block->b, block->k, block->n);
    Gemm tile = *block;
    for (int64_t i = 0; i < block->m; i += TILE_ROWS) {
        tile.m = MIN(TILE_ROWS, block->m - i);
        tile.a = block->a;
        tile.a.data += i * block->a.row_stride;
        if (packs_a) {
            if (i % GEMM_BLOCK_M == 0) pack_a(packed_a, tile.a, MIN(GEMM_BLOCK_M, block->m - i), block->k);
            tile.a = by_columns(packed_a + i % GEMM_BLOCK_M * block->k, TILE_ROWS);
        }
        for (int64_t j = first_wanted_column(block, i); j < block->n; j += tile.n) {
            tile.n = MIN(PANEL - j % PANEL, block->n - j);
            tile.b = packs_b ? panel_from(packed_b, block->k, j) : by_rows(block->b.data + j, block->b.row_stride);
            tile.c = block->c + i * block->c_stride + j;
            multiply_panel(&tile);
        }
    }
}

enum { DOT_ROWS = 2, DOT_COLUMNS = 4 };

INLINE void dot_tile(int rows, int columns, const Gemm *g, int64_t i, int64_t j) {
    const float *a = g->a.data + i * g->a.row_stride, *b = g->b.data + j * g->b.column_stride;
    Floats sums[DOT_ROWS][DOT_COLUMNS] = {0};
    EACH_VECTOR(g->k, {
        UNROLLED for (int column = 0; column < columns; column++) {
            Floats weights = GET(b + column * g->b.column_stride);
            if (!i && at % LINE == 0) __builtin_prefetch(b + (column + DOT_COLUMNS) * g->b.column_stride + at, 0, 2);
            UNROLLED for (int row = 0; row < rows; row++) {
                sums[row][column] = multiply_add(GET(a + row * g->a.row_stride), weights, sums[row][column]);
            }
        }
    });
    UNROLLED for (int row = 0; row < rows; row++) {
        float *out = g->c + (i + row) * g->c_stride + j;
        UNROLLED for (int column = 0; column < columns; column++) {
            out[column] = sum_lanes(sums[row][column]) + (g->accumulate ? out[column] : 0);
        }
    }
}

INLINE void dot_columns(int columns, const Gemm *g, int64_t j) {
    int64_t i = 0;
    for (; i + DOT_ROWS <= g->m; i += DOT_ROWS) dot_tile(DOT_ROWS, columns, g, i, j);
    if (i < g->m) dot_tile(1, columns, g, i, j);
}

// With few rows, packing b would cost more than using it: read it once, where it lies.
static void multiply_by_dots(const Gemm *g) {
    int64_t j = 0;
    for (; j + DOT_COLUMNS <= g->n; j += DOT_COLUMNS) dot_columns(DOT_COLUMNS, g, j);
    for (; j < g->n; j++) dot_columns(1, g, j);
}

INLINE void multiply_in_blocks(void (*multiply)(const Gemm *block, float *scratch), int64_t width, const Gemm *g,
                               float *scratch) {
    int64_t depth = MIN(GEMM_BLOCK_K, round_up(divide_up(g->k, divide_up(g->k, GEMM_BLOCK_K)), LINE));
    for (int64_t j = 0; j < g->n; j += width) {
        for (int64_t p = 0; p < g->k; p += depth) {
            Gemm block = *g;
            block.n = MIN(width, g->n - j);
            block.k = MIN(depth, g->k - p);
            block.a.data += p * g->a.column_stride;
            block.b = matrix_from(g->b, p, j);
            block.c += j;
            block.accumulate = g->accumulate || p > 0;
            block.diagonal_row += j;
            if (g->is_triangle) block.m = MIN(g->m, block.diagonal_row + block.n);
            if (block.m > 0) multiply(&block, aligned_to_line(scratch));
        }
    }
}

static void gemm(const Gemm *g, float *scratch) {
    if (g->m <= GEMM_FEW_ROWS && g->a.column_stride == 1 && g->b.row_stride == 1 && !g->b.bf16)
        multiply_by_dots(g);
    else
        multiply_in_blocks(multiply_block, GEMM_BLOCK_N, g, scratch);
}

static void mirror(int64_t n, float *square) {
    const int64_t whole = n - n % TRANSPOSE_SIZE;
    for (int64_t i = 0; i < whole; i += TRANSPOSE_SIZE)
        for (int64_t j = 0; j < i; j += TRANSPOSE_SIZE) transpose_square(square + i * n + j, n, square + j * n + i, n);
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = i < whole ? i - i % TRANSPOSE_SIZE : 0; j < i; j++) square[i * n + j] = square[j * n + i];
}
