// Products with packed matrices. Each lane of a vector is one of the matrix's rows, so nothing is summed across lanes.
// Integer sums within a group are exact, and groups are added in order: the number of rows of x changes no bit.
//
// This file has the form for a few rows of x, which is bound by reading the matrix and so uses it where it lies.
// packed_blocks_body.h has the form for many.
//
// The including file defines:
// - Codes, and prepare_codes(words, bits), which turns a vector of four codes a lane into what its dot product takes;
// - dot_bytes(dots, codes, four, bits), which adds to each lane the products of its four codes with four signed bytes;
// - EIGHT_BITS_ARE_SIGNED, if that takes the middle code off 8-bit codes itself;
// - FOUR_BITS_SUM_IN_PAIRS, if with 4-bit codes it leaves each lane as two 16-bit sums, for its join_pairs to add.
#pragma once

#include "cpu/kernels/gemm_body.h"

enum { PACKED_TILE_ROWS = 4, PACKED_TILE_VECTORS = 2, PACKED_TILE_COLUMNS = PACKED_TILE_VECTORS * LANES };
enum { LINES_A_GROUP = PACKED_GROUP / 4 };

static void round_to_bytes(int64_t groups, int bits, const float *x, ByteGroup *out) {
    for (; groups--; x += PACKED_GROUP, out++) {
        Masks sizes = {0}; // as integers, a NaN is the largest
        Floats total = {0};
        UNROLLED for (int at = 0; at < PACKED_GROUP; at += LANES) sizes =
            larger_integers(sizes, (Masks)load(x + at) & 0x7FFFFFFF);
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

// One group of a tile's columns, ready to multiply by.
typedef struct {
    Codes codes[LINES_A_GROUP][PACKED_TILE_VECTORS];
    Floats scales[PACKED_TILE_VECTORS];
} CodeGroup;

// A tile's place in the matrix. Its vectors are neighbouring panels, or neighbours within one.
typedef struct {
    const float *words;
    int64_t vector_stride;
} Span;

INLINE int64_t span_words(int bits) { return (int64_t)packed_lines(bits) * PACKED_ROWS; }

INLINE Span first_span(int bits, const PackedGemm *g, int64_t column) {
    int64_t panel_words = g->spans * span_words(bits);
    const float *words = g->words + column / PACKED_ROWS * panel_words + column % PACKED_ROWS;
    return (Span){words, LANES == PACKED_ROWS ? panel_words : LANES};
}

INLINE Codes read_codes(int bits, Span span, int half, int64_t line, int64_t vector) {
    int64_t first_line = 1 + (bits == 8 ? half * LINES_A_GROUP : 0);
    Words codes = (Words)load(span.words + (first_line + line) * PACKED_ROWS + vector * span.vector_stride);
    if (bits == 4) codes = codes >> 4 * half & 0x0F0F0F0F;
    return prepare_codes(codes, bits);
}

INLINE Floats read_scales(Span span, int half, int64_t vector) {
    return half_of((Words)load(span.words + vector * span.vector_stride), half);
}

typedef Floats TileSums[TILE_ROWS][PACKED_TILE_VECTORS];

// Where a group's weights are: in one half of a span, or already unpacked. Which of them is a constant at each call.
typedef struct {
    bool is_unpacked;
    const CodeGroup *unpacked;
    Span span;
    int half;
} GroupSource;

INLINE void add_byte_group(int rows, int bits, GroupSource from, const ByteGroup *x, int64_t x_stride, TileSums sums) {
    Masks dots[TILE_ROWS][PACKED_TILE_VECTORS];
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int v = 0; v < PACKED_TILE_VECTORS; v++) dots[row][v] =
            (Masks){0} + first_dot(bits, &x[row * x_stride]);
    }
    UNROLLED for (int64_t line = 0; line < LINES_A_GROUP; line++) {
        Codes codes[PACKED_TILE_VECTORS];
        UNROLLED for (int64_t v = 0; v < PACKED_TILE_VECTORS; v++) codes[v] =
            from.is_unpacked ? from.unpacked->codes[line][v] : read_codes(bits, from.span, from.half, line, v);
        UNROLLED for (int row = 0; row < rows; row++) {
            int32_t four;
            memcpy(&four, x[row * x_stride].bytes + 4 * line, sizeof four);
            UNROLLED for (int v = 0; v < PACKED_TILE_VECTORS; v++) dots[row][v] =
                dot_bytes(dots[row][v], codes[v], (Masks){0} + four, bits);
        }
    }
    UNROLLED for (int64_t v = 0; v < PACKED_TILE_VECTORS; v++) {
        Floats scales = from.is_unpacked ? from.unpacked->scales[v] : read_scales(from.span, from.half, v);
        UNROLLED for (int row = 0; row < rows; row++) {
            const ByteGroup *own = &x[row * x_stride];
            Masks dot = last_dot(dots[row][v], bits, own);
            sums[row][v] = multiply_add(__builtin_convertvector(dot, Floats), scales * own->scale, sums[row][v]);
        }
    }
}

INLINE void add_float_group(int rows, Span span, int half, const float *x, int64_t x_stride, TileSums sums) {
    UNROLLED for (int64_t line = 0; line < PACKED_GROUP; line++) {
        UNROLLED for (int64_t v = 0; v < PACKED_TILE_VECTORS; v++) {
            Floats weights = half_of((Words)load(span.words + line * PACKED_ROWS + v * span.vector_stride), half);
            UNROLLED for (int row = 0; row < rows; row++) sums[row][v] =
                multiply_add(splat(x[row * x_stride + line]), weights, sums[row][v]);
        }
    }
}

// The matrix comes from memory while the part before it is worked on: the next PACKED_ROW_GRAIN of its rows, a few
// lines for each group of each tile. They go to L2 only: a core has far fewer requests in flight for its L1.
typedef struct {
    const float *next, *end;
    int64_t lines;
} Lookahead;

INLINE Lookahead lookahead_after(int bits, const PackedGemm *g, int64_t column, int64_t tile_rows) {
    const int64_t row_words = g->spans * packed_lines(bits);
    const int64_t tiles = divide_up(g->rows, tile_rows) * (PACKED_ROW_GRAIN / PACKED_TILE_COLUMNS);
    bool is_last = column + PACKED_ROW_GRAIN == g->end_column;
    if (is_last && !g->next_words) return (Lookahead){0};
    const float *next = is_last ? g->next_words : g->words + (column + PACKED_ROW_GRAIN) * row_words;
    return (Lookahead){next, next + PACKED_ROW_GRAIN * row_words, divide_up(packed_lines(bits), tiles)};
}

INLINE void look_ahead(Lookahead *ahead) {
    if (ahead->next >= ahead->end) return;
    for (int64_t i = 0; i < ahead->lines; i++, ahead->next += LINE) __builtin_prefetch(ahead->next, 0, 2);
}

// AMD's cores keep as many requests in flight for L1 as for L2. With one tile of rows they read a fifth faster if each
// span asks for the one that will be read a little after it, straight into L1.
enum { NEAR_BYTES = 3072 }; // ahead, in each panel
enum { TILE_PANELS = LANES == PACKED_ROWS ? PACKED_TILE_VECTORS : 1 };
#ifdef __x86_64__
#define FETCHES_NEAR __builtin_cpu_is("amd")
#else
#define FETCHES_NEAR false
#endif

// The span to fetch while span `at` is read. Spans are counted along the tile at `column`, and on into the next tile.
INLINE const float *near_span(int bits, const PackedGemm *g, int64_t column, Span first, int64_t at) {
    const int64_t distance = MIN(g->spans, NEAR_BYTES / (span_words(bits) * (int64_t)sizeof(float)) + 1);
    if (at + distance < g->spans) return first.words + (at + distance) * span_words(bits);
    bool is_last = column + PACKED_TILE_COLUMNS == g->end_column && g->next_words;
    const float *next_tile = is_last ? g->next_words : first.words + TILE_PANELS * g->spans * span_words(bits);
    return next_tile + (at + distance - g->spans) * span_words(bits);
}

INLINE void fetch_half_span(int bits, Span span, int half) {
    const int64_t middle = packed_lines(bits) / 2;
    const int64_t first = half ? middle : 0, end = half ? packed_lines(bits) : middle;
#pragma GCC unroll 16
    for (int64_t line = first; line < end; line++) {
        UNROLLED for (int64_t panel = 0; panel < TILE_PANELS; panel++)
            __builtin_prefetch(span.words + panel * span.vector_stride + line * LINE);
    }
}

// `rows` and `bits` are constants at each call. With no `ahead`, it fetches near.
INLINE void multiply_packed_tile(int rows, int bits, const PackedGemm *g, int64_t row, int64_t column,
                                 Lookahead *ahead) {
    const int64_t groups = 2 * g->spans;
    const Span first = first_span(bits, g, column);
    Span span = first;
    TileSums sums = {0};
    for (int64_t at = 0; at < g->spans; at++, span.words += span_words(bits)) {
        const Span near = {near_span(bits, g, column, first, at), first.vector_stride};
        UNROLLED for (int half = 0; half < 2; half++) {
            int64_t group = row * groups + 2 * at + half; // of x
            if (ahead)
                look_ahead(ahead);
            else
                fetch_half_span(bits, near, half);
            if (bits == 16)
                add_float_group(rows, span, half, (const float *)g->x + group * PACKED_GROUP, groups * PACKED_GROUP,
                                sums);
            else
                add_byte_group(rows, bits, (GroupSource){.span = span, .half = half}, (const ByteGroup *)g->x + group,
                               groups, sums);
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int64_t v = 0; v < PACKED_TILE_VECTORS; v++)
            store(g->y + (row + i) * g->y_stride + column + v * LANES, sums[i][v]);
    }
}

INLINE void multiply_where_it_lies(int bits, const PackedGemm *g) {
    Lookahead far = {0};
    Lookahead *ahead = g->rows <= PACKED_TILE_ROWS && FETCHES_NEAR ? NULL : &far;
    for (int64_t column = g->first_column; column < g->end_column; column += PACKED_TILE_COLUMNS) {
        if (ahead && column % PACKED_ROW_GRAIN == 0) far = lookahead_after(bits, g, column, PACKED_TILE_ROWS);
        int64_t row = 0;
        for (; row + PACKED_TILE_ROWS <= g->rows; row += PACKED_TILE_ROWS)
            multiply_packed_tile(PACKED_TILE_ROWS, bits, g, row, column, ahead);
        if (g->rows - row == 3) multiply_packed_tile(3, bits, g, row, column, ahead);
        if (g->rows - row == 2) multiply_packed_tile(2, bits, g, row, column, ahead);
        if (g->rows - row == 1) multiply_packed_tile(1, bits, g, row, column, ahead);
    }
}
