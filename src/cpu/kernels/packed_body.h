// Products with packed matrices. Each lane of a vector is one of the matrix's rows, so nothing is summed across lanes.
// Integer sums within a group are exact, and groups are added in order: the number of rows of x changes no bit.
//
// The including file defines dot_bytes(dots, codes, four, bits), which adds to each lane the products of its four codes
// with four signed bytes; EIGHT_BITS_ARE_SIGNED if that takes the middle code off 8-bit codes itself; and
// FOUR_BITS_SUM_IN_PAIRS if with 4-bit codes it leaves each lane as two 16-bit sums, for its join_pairs to add.
#pragma once

#include "cpu/kernels/gemm_body.h"

enum { PACKED_TILE_ROWS = 4, PACKED_TILE_VECTORS = 2, LINES_A_GROUP = PACKED_GROUP / 4 };

static void round_to_bytes(int64_t groups, int bits, const float *x, ByteGroup *out) {
    for (; groups--; x += PACKED_GROUP, out++) {
        Masks sizes = {0}; // as integers, a NaN is the largest
        Floats total = {0};
        UNROLLED for (int at = 0; at < PACKED_GROUP; at += LANES) {
            Masks size = (Masks)load(x + at) & 0x7FFFFFFF;
            sizes = (Masks)choose(size > sizes, (Floats)size, (Floats)sizes);
        }
        float size = ((Floats)((Masks){0} + largest_lane(sizes)))[0];
        out->scale = size * (1.0F / 127);
        float inverse = size > 1e-30F ? 127 / size : 0;
        UNROLLED for (int at = 0; at < PACKED_GROUP; at += LANES) {
            Floats shifted = load(x + at) * inverse + 0x1.8p23F; // which leaves the nearest integer in the low bits
            total += shifted - 0x1.8p23F;
            store_low_bytes(out->bytes + at, (Words)shifted);
        }
        out->start = isfinite(size) ? (int32_t)sum_lanes(total) * -(1 << (bits - 1)) : 0;
    }
}

// A group's sums start from x's `start`, which takes the middle code off, or get it at their end.
#ifdef FOUR_BITS_SUM_IN_PAIRS
INLINE int32_t first_dot(int bits, const ByteGroup *x) { return bits == 8 && !EIGHT_BITS_ARE_SIGNED ? x->start : 0; }
INLINE Masks last_dot(Masks dot, int bits, const ByteGroup *x) { return bits == 4 ? join_pairs(dot) + x->start : dot; }
#else
INLINE int32_t first_dot(int bits, const ByteGroup *x) { return bits == 8 && EIGHT_BITS_ARE_SIGNED ? 0 : x->start; }
#define last_dot(dot, bits, x) (dot)
#endif

typedef Floats TileSums[PACKED_TILE_ROWS][PACKED_TILE_VECTORS];

// A tile's place in the matrix. Its vectors are neighbouring panels, or neighbours within one.
typedef struct {
    const float *words;
    int64_t vector_stride, x_stride;
} Span;

INLINE void add_byte_group(int rows, int bits, int half, Span span, const ByteGroup *x, TileSums sums) {

    Masks dots[PACKED_TILE_ROWS][PACKED_TILE_VECTORS];
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int v = 0; v < PACKED_TILE_VECTORS; v++) dots[row][v] =
            (Masks){0} + first_dot(bits, &x[row * span.x_stride]);
    }
    UNROLLED for (int64_t line = 0; line < LINES_A_GROUP; line++) {
        const float *at = span.words + (1 + line + (bits == 8 ? half * LINES_A_GROUP : 0)) * PACKED_ROWS;
        Words codes[PACKED_TILE_VECTORS];
        UNROLLED for (int64_t v = 0; v < PACKED_TILE_VECTORS; v++) {
            codes[v] = (Words)load(at + v * span.vector_stride);
            if (bits == 4) codes[v] = codes[v] >> 4 * half & 0x0F0F0F0F;
        }
        UNROLLED for (int row = 0; row < rows; row++) {
            int32_t four;
            memcpy(&four, x[row * span.x_stride].bytes + 4 * line, sizeof four);
            UNROLLED for (int v = 0; v < PACKED_TILE_VECTORS; v++) dots[row][v] =
                dot_bytes(dots[row][v], codes[v], (Masks){0} + four, bits);
        }
    }
    UNROLLED for (int64_t v = 0; v < PACKED_TILE_VECTORS; v++) {
        Floats scales = half_of((Words)load(span.words + v * span.vector_stride), half);
        UNROLLED for (int row = 0; row < rows; row++) {
            const ByteGroup *own = &x[row * span.x_stride];
            Masks dot = last_dot(dots[row][v], bits, own);
            sums[row][v] = multiply_add(__builtin_convertvector(dot, Floats), scales * own->scale, sums[row][v]);
        }
    }
}

INLINE void add_float_group(int rows, int half, Span span, const float *x, TileSums sums) {
    UNROLLED for (int64_t line = 0; line < PACKED_GROUP; line++) {
        UNROLLED for (int64_t v = 0; v < PACKED_TILE_VECTORS; v++) {
            Floats weights = half_of((Words)load(span.words + line * PACKED_ROWS + v * span.vector_stride), half);
            UNROLLED for (int row = 0; row < rows; row++) sums[row][v] =
                multiply_add(splat(x[row * span.x_stride + line]), weights, sums[row][v]);
        }
    }
}

// The matrix comes from memory while the part before it is worked on, a few lines for each span of each tile. They
// go to L2 only: a core has far fewer requests in flight for its L1.
typedef struct {
    const float *next;
    int64_t lines;
} Lookahead;

// `rows` and `bits` are constants at each call.
INLINE void multiply_packed_tile(int rows, int bits, const PackedGemm *g, int64_t row, int64_t column,
                                 Lookahead *ahead) {
    const int64_t span_words = (int64_t)packed_lines(bits) * PACKED_ROWS, panel = g->spans * span_words;
    Span span = {g->words + column / PACKED_ROWS * panel + column % PACKED_ROWS, LANES == PACKED_ROWS ? panel : LANES,
                 g->spans * (bits == 16 ? PACKED_COLUMNS : 2)};
    TileSums sums = {0};
    for (int64_t at = 0; at < g->spans; at++, span.words += span_words) {
        UNROLLED for (int64_t half = 0; half < 2; half++) {
            for (int64_t i = 0; i < ahead->lines; i++, ahead->next += LINE) __builtin_prefetch(ahead->next, 0, 2);
            if (bits == 16)
                add_float_group(rows, (int)half, span,
                                (const float *)g->x + row * span.x_stride + (2 * at + half) * PACKED_GROUP, sums);
            else
                add_byte_group(rows, bits, (int)half, span,
                               (const ByteGroup *)g->x + row * span.x_stride + 2 * at + half, sums);
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int64_t v = 0; v < PACKED_TILE_VECTORS; v++)
            store(g->y + (row + i) * g->y_stride + column + v * LANES, sums[i][v]);
    }
}

INLINE void multiply_packed_in(int bits, const PackedGemm *g) {
    enum { TILE_COLUMNS = PACKED_TILE_VECTORS * LANES };
    const int64_t row_words = g->spans * packed_lines(bits);
    const int64_t tiles = divide_up(g->rows, PACKED_TILE_ROWS) * (PACKED_ROW_GRAIN / TILE_COLUMNS);
    Lookahead ahead = {NULL, divide_up(packed_lines(bits), tiles)};
    for (int64_t column = g->first_column; column < g->end_column; column += TILE_COLUMNS) {
        if (column % PACKED_ROW_GRAIN == 0)
            ahead.next = column + PACKED_ROW_GRAIN < g->end_column ? g->words + (column + PACKED_ROW_GRAIN) * row_words
                                                                   : g->next_words;
        if (!ahead.next) ahead.lines = 0;
        int64_t row = 0;
        for (; row + PACKED_TILE_ROWS <= g->rows; row += PACKED_TILE_ROWS)
            multiply_packed_tile(PACKED_TILE_ROWS, bits, g, row, column, &ahead);
        if (g->rows - row == 3) multiply_packed_tile(3, bits, g, row, column, &ahead);
        if (g->rows - row == 2) multiply_packed_tile(2, bits, g, row, column, &ahead);
        if (g->rows - row == 1) multiply_packed_tile(1, bits, g, row, column, &ahead);
    }
}

static void multiply_packed(const PackedGemm *g) {
#ifdef PACKED_FALLBACK
    if (g->bits < 16 && !CAN_MULTIPLY_PACKED) {
        PACKED_FALLBACK.multiply_packed(g);
        return;
    }
#endif
    if (g->bits == 16)
        multiply_packed_in(16, g);
    else if (g->bits == 8)
        multiply_packed_in(8, g);
    else
        multiply_packed_in(4, g);
}
