// The single-threaded inner loops. Each instruction set's file supplies a few vector primitives and compiles the
// *_body.h files over them, so every kernel has a scalar twin.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "graph/byte_rows.h"

typedef struct {
    const float *data;
    int64_t row_stride, column_stride; // one of the two is 1
    const uint16_t *bf16;              // in place of `data`, for a product's b alone. Its other stride is then even
} Matrix;

static inline Matrix by_rows(const float *data, int64_t stride) { return (Matrix){data, stride, 1, NULL}; }
static inline Matrix by_columns(const float *data, int64_t stride) { return (Matrix){data, 1, stride, NULL}; }

static inline Matrix transposed_matrix(Matrix x) { return (Matrix){x.data, x.column_stride, x.row_stride, x.bf16}; }

// What lies from this row and column on.
static inline Matrix matrix_from(Matrix x, int64_t row, int64_t column) {
    int64_t offset = row * x.row_stride + column * x.column_stride;
    if (x.bf16)
        x.bf16 += offset;
    else
        x.data += offset;
    return x;
}

// c [m, n] = a [m, k] b [k, n], or += if `accumulate`. Each element's sum has an order that depends only on k and on
// whether m is at most GEMM_FEW_ROWS, so cutting c into pieces does not change the result.
typedef struct {
    int64_t m, n, k;
    Matrix a, b;
    float *c;
    int64_t c_stride;
    bool accumulate;
    bool is_triangle;     // only the elements on and above a diagonal are wanted, and the others may get anything
    int64_t diagonal_row; // where that diagonal crosses c's first column
} Gemm;

enum {
    GEMM_FEW_ROWS = 8,
    GEMM_BLOCK_K = 384, // with GEMM_BLOCK_N, a block of b fills about half of a 512 KB L2 cache
    GEMM_BLOCK_N = 192,
    GEMM_BF16_BLOCK_N = 2 * GEMM_BLOCK_N,
    GEMM_BLOCK_M = 96,
    GEMM_SCRATCH = GEMM_BLOCK_K * (GEMM_BLOCK_N + GEMM_BLOCK_M) + 64, // floats
};

// 32 numbers, rounded to multiples of `scale`.
typedef struct {
    int8_t bytes[PACKED_GROUP];
    float scale;
    int32_t start; // of a sum of their products with codes: less the middle code times their sum
} ByteGroup;

// Some columns of y [rows, out] = x [rows, in] times the transpose of a packed matrix.
enum { PACKED_MAX_ROWS = 256 };
typedef struct {
    int64_t rows, spans; // at most PACKED_MAX_ROWS; in / 64
    int bits;
    const void *x; // floats for 16 bits, or else ByteGroups
    const float *words;
    float *y;
    int64_t y_stride, first_column, end_column; // multiples of PACKED_ROW_GRAIN
    const float *next_words;                    // that this thread will read afterwards, or NULL
} PackedGemm;

enum { KEY_BATCH = 48, QUERY_TILE = 64 };
static inline int64_t attention_scratch(int64_t head_dim) { return KEY_BATCH * (QUERY_TILE + head_dim); } // floats

typedef enum { CACHE_F32, CACHE_BF16, CACHE_INT8 } CacheType; // the last as graph/byte_rows.h has it
enum { CACHE_LINE_BYTES = 64 };

static inline int64_t cached_bytes(CacheType type, int64_t channels) {
    if (type == CACHE_INT8) return channels / PACKED_GROUP * BYTE_GROUP_WORDS * 4;
    return channels * (type == CACHE_BF16 ? 2 : 4);
}

// Some of a sequence's rows in the cache.
typedef struct {
    int64_t count;
    int64_t offsets[KEY_BATCH]; // in bytes. Those past the count may be read too, so they must lie in the pool
    int32_t positions[KEY_BATCH];
} KeyRows;

// One head's part of them.
typedef struct {
    CacheType type;
    const char *keys, *values;  // its part of the pool's first row of each
    int64_t size;               // in channels
    const KeyRows *rows, *next; // the second will be read afterwards, and may have none
    bool is_seen_by_all;        // so that no query needs a mask
} KeyBatch;

// Queries, with their running softmax. By rows, q and mixed are [count, size] and every key is seen. By columns they
// are [size, QUERY_TILE], and all the arrays have QUERY_TILE entries.
typedef struct {
    int64_t count, window;
    float scale;
    const float *q;
    const int32_t *positions;
    float *mixed, *largest, *sum;
} Queries;

// Element-wise operations on 32-bit words. A bool is 0 or 1.
typedef enum {
    E_COPY,
    E_NEGATE,
    E_EXP,
    E_LOG,
    E_TANH,
    E_SIGMOID,
    E_SQRT,
    E_RSQRT,
    E_RELU_SQUARED,
    E_TO_FLOAT,
    E_TO_INT,
    E_ADD,
    E_SUB,
    E_MUL,
    E_DIV,
    E_MAX,
    E_MIN,
    E_LESS,
    E_LESS_EQUAL,
    E_EQUAL,
    E_INT_ADD,
    E_INT_SUB,
    E_INT_MUL,
    E_INT_MAX,
    E_INT_MIN,
    E_INT_LESS,
    E_INT_LESS_EQUAL,
    E_INT_EQUAL,
    E_AND,
    E_XOR,
    E_SHIFT_RIGHT,
    E_SELECT,
} Elementwise;

// An output may be the very same array as an input.
typedef struct {
    const char *name;
    void (*gemm)(const Gemm *gemm, float *scratch);
    void (*mirror)(int64_t n, float *square); // copies what is above the diagonal to below it
    void (*round_to_bytes)(int64_t groups, int bits, const float *x, ByteGroup *out);
    void (*multiply_packed)(const PackedGemm *gemm, float *scratch);
    void (*attend_by_rows)(const KeyBatch *batch, const Queries *queries);
    void (*attend_by_columns)(const KeyBatch *batch, const Queries *queries, float *scratch);
    void (*widen)(int64_t n, float *out, const uint16_t *bf16);
    void (*narrow)(int64_t n, uint16_t *bf16, const float *x);
    // All three operands must be readable, used or not.
    void (*map)(Elementwise operation, int64_t n, float *out, const float *a, const float *b, const float *c);
    void (*fill)(int64_t n, float *out, const float *word);
    float (*sum)(int64_t n, const float *x);
    float (*largest)(int64_t n, const float *x);
    float (*dot)(int64_t n, const float *x, const float *y);
    void (*scale)(int64_t n, float *out, float a, const float *x);                            // a x
    void (*combine)(int64_t n, float *out, float a, const float *x, float b, const float *y); // a x + b y
    void (*rope)(int64_t half, float *out, const float *x, const float *cos, const float *sin);
    float (*exp_sum)(int64_t n, float *out, const float *x, float scale, float shift); // exp(scale x - shift); its sum
    void (*softmax_gradient)(int64_t n, float *dp, const float *p, float expected, float scale);
    void (*soft_cap)(int64_t n, float *x, float cap);
    // capped = scale * dy * the cap's slope there
    void (*soft_cap_gradient)(int64_t n, float *capped, const float *dy, float scale, float cap);

    // These round their products' operands to bf16. They are NULL in a set that has no bf16 dot products.
    void (*gemm_in_bf16)(const Gemm *gemm, float *scratch);
    void (*attend_by_columns_in_bf16)(const KeyBatch *batch, const Queries *queries, float *scratch);
} Kernels;

extern const Kernels scalar_kernels;
extern const Kernels avx2_kernels, avx2_vnni_kernels, avx512_kernels, avx512_bf16_kernels;
extern const Kernels neon_kernels, neon_dot_kernels;

// The sets that this processor can run, fastest first, then NULL.
enum { MAX_KERNEL_SETS = 6 };
void kernels_available(const Kernels *sets[MAX_KERNEL_SETS]);
