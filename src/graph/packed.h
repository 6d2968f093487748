// Matrices whose weights are 16, 8 or 4 bits, packed into i32 words in the order that the cpu kernels read them.
//
// A matrix [out, in] is i32 [out / 16, in / 64, lines, 16]: for 16 rows and 64 columns, a few lines with a word for
// each row. In 16 bits, line j has columns j (low) and j + 32 as bf16. Otherwise the first line holds two bf16 scales,
// the low one for the first 32 columns, and a weight is its scale times (its code less half the codes' range). In 8
// bits, line 1 + j has columns 4j to 4j + 3, a byte each. In 4 bits, its bytes' low halves have those columns, and
// their high halves the columns 32 further on.
#pragma once

#include "graph/graph.h"

enum { PACKED_ROWS = 16, PACKED_COLUMNS = 64, PACKED_GROUP = 32, PACKED_ROW_GRAIN = 2 * PACKED_ROWS };

static inline int packed_lines(int bits) { return (bits < 16) + 2 * bits; }
static inline int packed_bits(Type packed) { return (int)packed.dims[2] / 2; }
static inline bool can_pack(int64_t out, int64_t in) { return out % PACKED_ROW_GRAIN == 0 && in % PACKED_COLUMNS == 0; }
Type packed_type(int64_t out, int64_t in, int bits);

// On the host. The weight of row i and column j is weights[i * row_stride + j * column_stride].
void pack_matrix(const float *weights, int64_t row_stride, int64_t column_stride, Type packed, uint32_t *words);

// Rounds an 8-bit matrix again, to signed codes [out, in] with one bf16 scale for each row.
void repack_by_rows(const uint32_t *words, Type packed, int8_t *codes, uint16_t *scales);

// Rounds an 8-bit matrix again, to 4 bits. It is quick, and cruder than pack_matrix.
void repack_in_four_bits(const uint32_t *words, Type packed, uint32_t *four_bit_words);

// x [N, in] times the matrix's transpose: f32 [N, out]. It has no gradient. Below 16 bits, a kernel may round each 32
// of x's numbers to 8 bits of the largest of them.
Value op_packed_matmul(Value x, Value packed);

// `rough`, f32 [N, out], with that product in place of the stripes that are `chosen`, bool [N, out / PACKED_ROW_GRAIN].
// The matrix has fewer than 16 bits.
Value op_refine_product(Value rough, Value x, Value packed, Value chosen);
