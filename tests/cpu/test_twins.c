// Every kernel of every set against its scalar twin. It needs only the C library, so that scripts/test-arm.sh can
// cross-compile it.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "cpu/kernels/kernels.h"

enum { SIZE = 1 << 15, LONGEST = 70 };
static float a[SIZE], b[SIZE], c[SIZE], scratch[GEMM_SCRATCH];

// Each writes its results, for a size from 1 to LONGEST, to `out`. That starts as a copy of c.
typedef void (*Case)(const Kernels *k, int64_t n, float *out);

static void products(const Kernels *k, int64_t n, float *out) {
    int64_t m = n * 7 % 23 + 1, depth = n * 11 % 61 + 1;
    k->gemm(&(Gemm){m, n, depth, n & 1 ? by_rows(a, depth) : by_columns(a, m),
                    n & 2 ? by_rows(b, n) : by_columns(b, depth), out, n + 1, .accumulate = n & 4},
            scratch);
}

static void bf16_products(const Kernels *k, int64_t n, float *out) {
    static uint16_t narrow[SIZE];
    int64_t m = n * 7 % 23 + 1, depth = n * 11 % 61 / 2 * 2 + 2, even_n = n + n % 2;
    k->narrow(depth * even_n, narrow, b);
    Matrix weights = n & 2 ? (Matrix){NULL, even_n, 1, narrow} : (Matrix){NULL, 1, depth, narrow};
    k->gemm(&(Gemm){m, n, depth, by_rows(a, depth), weights, out, n + 1, .accumulate = n & 4}, scratch);
}

static void packed_products(const Kernels *k, int64_t n, float *out) {
    enum { OUT = 64, IN = 128 };
    static uint32_t words[OUT * IN];
    static ByteGroup groups[LONGEST * IN / PACKED_GROUP];
    int bits = 4 << n % 3;
    pack_matrix(b, IN, 1, TYPE(I32, OUT / PACKED_ROWS, IN / PACKED_COLUMNS, packed_lines(bits), PACKED_ROWS), words);
    if (bits < 16) k->round_to_bytes(n * IN / PACKED_GROUP, bits, a, groups);
    k->multiply_packed(&(PackedGemm){n, IN / PACKED_COLUMNS, bits, bits < 16 ? (void *)groups : a, (const float *)words,
                                     out, OUT, 0, OUT, c},
                       scratch);
}

static void symmetric_products(const Kernels *k, int64_t n, float *out) {
    int64_t size = 2 * n + n % 2, depth = n * 11 % 61 + 1;
    k->gemm(&(Gemm){size, size, depth, by_rows(a, depth), by_columns(a, depth), out, size, .is_triangle = true},
            scratch);
    k->mirror(size, out);
}

static void rounded_products(const Kernels *k, int64_t n, float *out) {
    int64_t m = n * 7 % 23 + 1, depth = n * 11 % 71 + 1;
    Matrix left = n & 1 ? by_rows(a, depth) : by_columns(a, m), right = n & 2 ? by_rows(b, n) : by_columns(b, depth);
    k->gemm_in_bf16(&(Gemm){m, n, depth, left, right, out, n + 1, .accumulate = n & 4}, scratch);
}

static const char *as_cached(CacheType type, const float *numbers, float *room) {
    if (type == CACHE_F32) return (const char *)numbers;
    if (type == CACHE_BF16) scalar_kernels.narrow(SIZE, (uint16_t *)room, numbers);
    for (int64_t at = 0; type == CACHE_INT8 && at < SIZE / PACKED_GROUP; at++) {
        ByteGroup group;
        scalar_kernels.round_to_bytes(1, 8, numbers + at * PACKED_GROUP, &group);
        memcpy(room + at * BYTE_GROUP_WORDS, &group, BYTE_GROUP_WORDS * sizeof *room);
    }
    return (const char *)room;
}

// Two batches, so that the second fades the first. `out` gets the mixed values, the largest scores and the sums.
static void attention(const Kernels *k, int64_t n, bool by_columns, float *out) {
    static float keys[SIZE], values[SIZE];
    const CacheType type = (CacheType)(n % 3);
    const int64_t size = type == CACHE_INT8 ? round_up(n, PACKED_GROUP) : n;
    int32_t positions[QUERY_TILE];
    int64_t count = by_columns ? n * 5 % QUERY_TILE + 1 : n % 7 + 1, slots = by_columns ? QUERY_TILE : count;
    Queries queries = {count, 20, 0.1F, a, positions, out, out + slots * size, out + slots * (size + 1)};
    for (int i = 0; i < slots; i++) {
        positions[i] = i - 1;
        queries.largest[i] = -1e30F;
        queries.sum[i] = 0;
    }
    KeyRows rounds[3] = {0};
    for (int64_t round = 0; round < 2; round++) {
        rounds[round].count = (n + 31 * round) % KEY_BATCH + 1;
        for (int i = 0; i < rounds[round].count; i++) {
            rounds[round].offsets[i] = ((int64_t)i * 37 + round) % 101 * cached_bytes(type, size);
            rounds[round].positions[i] = i + 9 * (int)round;
        }
    }
    KeyBatch batch = {type, as_cached(type, b, keys), as_cached(type, c, values), size, .is_seen_by_all = n & 2};
    for (batch.rows = rounds; batch.rows->count; batch.rows++) {
        batch.next = batch.rows + 1;
        if (by_columns)
            k->attend_by_columns(&batch, &queries, scratch);
        else
            k->attend_by_rows(&batch, &queries);
    }
    for (int64_t i = 0; i < slots * (size + 2); i++)
        if (i % slots >= count) out[i] = 0; // lanes past the last query may hold anything
}

static void attention_by_rows(const Kernels *k, int64_t n, float *out) { attention(k, n, false, out); }
static void attention_by_columns(const Kernels *k, int64_t n, float *out) { attention(k, n, true, out); }

static void maps(const Kernels *k, int64_t n, float *out) {
    for (Elementwise operation = E_COPY; operation <= E_SELECT; operation++, out += LONGEST + 1)
        k->map(operation, n, out, a, b, c);
}

static void rows(const Kernels *k, int64_t n, float *out) {
    float *parts[9];
    uint16_t halves[LONGEST];
    for (int64_t i = 0; i < 9; i++) parts[i] = out + 4 + i * 3 * LONGEST;
    out[0] = k->sum(n, a);
    out[1] = k->largest(n, a);
    out[2] = k->dot(n, a, b);
    out[3] = k->exp_sum(n, parts[0], a, 0.7F, 2);
    k->fill(n, parts[1], a);
    k->scale(n, parts[2], 0.3F, a);
    k->combine(n, parts[3], 0.3F, a, -2, b);
    k->rope(n, parts[4], a, b, c);
    k->softmax_gradient(n, parts[5], a, 0.2F, 0.7F);
    k->soft_cap(n, parts[6], 1.5F);
    k->narrow(n, halves, a);
    k->widen(n, parts[8], halves);
    k->soft_cap_gradient(n, parts[7], a, 0.3F, 1.5F);
}

static int count_differences(const Kernels *set, const char *name, Case run) {
    static float expected[SIZE], actual[SIZE];
    int count = 0;
    for (int64_t n = 1; n <= LONGEST; n++) {
        run(&scalar_kernels, n, memcpy(expected, c, sizeof c));
        run(set, n, memcpy(actual, c, sizeof c));
        for (int i = 0; i < SIZE; i++) {
            // Integers, held in floats' bits, must be the same, so nothing that small gets the benefit of rounding.
            bool is_tiny = fabsf(expected[i]) < 1e-30F, both_nan = isnan(expected[i]) && isnan(actual[i]);
            if (expected[i] == actual[i] || both_nan ||
                (!is_tiny && fabsf(actual[i] - expected[i]) <= 2e-5F * fmaxf(1, fabsf(expected[i]))))
                continue;
            if (!count++)
                printf("%s, %s, size %d: number %d is %g, not %g\n", set->name, name, (int)n, i, actual[i],
                       expected[i]);
        }
    }
    return count;
}

int main(void) {
    Random random = {3};
    for (int i = 0; i < SIZE; i++) {
        a[i] = (float)(4 * random_uniform(&random) - 2);
        b[i] = i % 5 ? (float)(4 * random_uniform(&random) - 2) : a[i];
        c[i] = (float)(4 * random_uniform(&random) - 2);
    }
    const Kernels *sets[MAX_KERNEL_SETS];
    kernels_available(sets);
    int total = 0;
    for (const Kernels **set = sets; *set != &scalar_kernels; set++) {
        int count = count_differences(*set, "products", products) +
                    count_differences(*set, "bf16 products", bf16_products) +
                    count_differences(*set, "packed products", packed_products) +
                    count_differences(*set, "attention by rows", attention_by_rows) +
                    count_differences(*set, "attention by columns", attention_by_columns) +
                    count_differences(*set, "maps", maps) + count_differences(*set, "rows", rows);
        count += count_differences(*set, "symmetric products", symmetric_products);
        if ((*set)->gemm_in_bf16) count += count_differences(*set, "rounded products", rounded_products);
        printf("%s: %d differences\n", (*set)->name, count);
        total += count;
    }
    return total > 0;
}
