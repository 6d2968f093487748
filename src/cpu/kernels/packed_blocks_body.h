// Products of many rows with a packed matrix. A block of the matrix is unpacked once, and stays in L1 while every row
// of x streams past it from L2. The sums wait in a small buffer between one block and the next along the same columns.
#pragma once

#include <assert.h>

#include "cpu/kernels/packed_body.h"

enum {
    MIN_BLOCKED_ROWS = 24,                              // fewer don't repay the unpacking
    BLOCK_SPANS = 10,                                   // 22 KB when unpacked
    BLOCK_TILE_ROWS = TILE_VECTORS == 4 ? TILE_ROWS : 4 // as many as the registers hold
};

typedef struct {
    CodeGroup groups[2 * BLOCK_SPANS];
    Floats sums[PACKED_MAX_ROWS][PACKED_TILE_VECTORS];
} BlockScratch;
static_assert(sizeof(BlockScratch) <= (GEMM_SCRATCH - LINE) * sizeof(float), "it must fit in a worker's scratch");

typedef struct {
    BlockScratch *scratch;
    int64_t column, first_span, spans;
} CodeBlock;

INLINE void unpack_block(int bits, const PackedGemm *g, CodeBlock block) {
    Span span = first_span(bits, g, block.column);
    span.words += block.first_span * span_words(bits);
    for (int64_t at = 0; at < block.spans; at++, span.words += span_words(bits)) {
        UNROLLED for (int half = 0; half < 2; half++) {
            CodeGroup *group = &block.scratch->groups[2 * at + half];
            UNROLLED for (int64_t v = 0; v < PACKED_TILE_VECTORS; v++) {
                group->scales[v] = read_scales(span, half, v);
                UNROLLED for (int64_t line = 0; line < LINES_A_GROUP; line++) group->codes[line][v] =
                    read_codes(bits, span, half, line, v);
            }
        }
    }
}

// `rows` and `bits` are constants at each call.
INLINE void multiply_block_tile(int rows, int bits, const PackedGemm *g, CodeBlock block, int64_t row,
                                Lookahead *ahead) {
    const int64_t x_stride = 2 * g->spans;
    const ByteGroup *x = (const ByteGroup *)g->x + row * x_stride + 2 * block.first_span;
    const bool is_first = block.first_span == 0, is_last = block.first_span + block.spans == g->spans;
    float *out = is_last ? g->y + row * g->y_stride + block.column : (float *)block.scratch->sums[row];
    const int64_t out_stride = is_last ? g->y_stride : PACKED_TILE_COLUMNS;

    TileSums sums;
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int64_t v = 0; v < PACKED_TILE_VECTORS; v++) {
            sums[i][v] = is_first ? splat(0) : block.scratch->sums[row + i][v];
            __builtin_prefetch(out + i * out_stride + v * LANES, 1);
        }
    }
    for (int64_t group = 0; group < 2 * block.spans; group++) {
        look_ahead(ahead);
        GroupSource from = {.is_unpacked = true, .unpacked = &block.scratch->groups[group]};
        add_byte_group(rows, bits, from, x + group, x_stride, sums);
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int64_t v = 0; v < PACKED_TILE_VECTORS; v++) store(out + i * out_stride + v * LANES, sums[i][v]);
    }
}

INLINE void multiply_by_blocks(int bits, const PackedGemm *g, BlockScratch *scratch) {
    const int64_t block_spans = divide_up(g->spans, divide_up(g->spans, BLOCK_SPANS));
    Lookahead ahead = {0};
    for (int64_t column = g->first_column; column < g->end_column; column += PACKED_TILE_COLUMNS) {
        if (column % PACKED_ROW_GRAIN == 0) ahead = lookahead_after(bits, g, column, BLOCK_TILE_ROWS);
        for (int64_t first = 0; first < g->spans; first += block_spans) {
            CodeBlock block = {scratch, column, first, MIN(block_spans, g->spans - first)};
            unpack_block(bits, g, block);
            int64_t row = 0;
            for (; row + BLOCK_TILE_ROWS <= g->rows; row += BLOCK_TILE_ROWS)
                multiply_block_tile(BLOCK_TILE_ROWS, bits, g, block, row, &ahead);
            for (; row + 2 <= g->rows; row += 2) multiply_block_tile(2, bits, g, block, row, &ahead);
            if (row < g->rows) multiply_block_tile(1, bits, g, block, row, &ahead);
        }
    }
}

static void multiply_packed(const PackedGemm *g, float *scratch) {
#ifdef PACKED_FALLBACK
    if (g->bits < 16 && !CAN_MULTIPLY_PACKED) {
        PACKED_FALLBACK.multiply_packed(g, scratch);
        return;
    }
#endif
    bool is_blocked = g->rows >= MIN_BLOCKED_ROWS;
    if (g->bits == 16)
        multiply_where_it_lies(16, g);
    else if (g->bits == 8 && is_blocked && EIGHT_BITS_ARE_SIGNED) // or else they are ready as they lie
        multiply_by_blocks(8, g, (BlockScratch *)aligned_to_line(scratch));
    else if (g->bits == 8)
        multiply_where_it_lies(8, g);
    else if (is_blocked)
        multiply_by_blocks(4, g, (BlockScratch *)aligned_to_line(scratch));
    else
        multiply_where_it_lies(4, g);
}
