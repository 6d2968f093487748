// Every instruction set against arithmetic in double.
#include "support/support.h"

#include "base/random.h"
#include "cpu/kernels/kernels.h"
#include "graph/packed_groups.h"

static float *random_floats(Random *random, int64_t count) {
    float *values = NEW(float, count); // exactly sized, so that a sanitizer sees any overrun
    for (int64_t i = 0; i < count; i++) values[i] = (float)(random_uniform(random) - 0.5);
    return values;
}

static double operand(float x, bool is_rounded) { return is_rounded ? bf16_to_float(bf16_from_float(x)) : x; }

static void check_gemm(const Kernels *kernels, bool rounds, Random *random, int64_t m, int64_t n, int64_t k,
                       float *scratch) {
    AUTO_FREE float *a = random_floats(random, m * k);
    AUTO_FREE float *b = random_floats(random, k * n);
    AUTO_FREE float *before = random_floats(random, m * (n + 1));
    AUTO_FREE float *c = duplicate(before, m * (n + 1) * sizeof(float));
    uint64_t bits = random_bits(random);
    Gemm g = {m,
              n,
              k,
              bits & 1 ? by_rows(a, k) : by_columns(a, m),
              bits & 2 ? by_rows(b, n) : by_columns(b, k),
              c,
              n + 1,
              .accumulate = bits & 4};
    AUTO_FREE uint16_t *narrow = NEW(uint16_t, k * n);
    bool is_bf16 = bits & 8 && (bits & 2 ? n : k) % 2 == 0;
    for (int64_t i = 0; is_bf16 && i < k * n; i++) {
        narrow[i] = bf16_from_float(b[i]);
        b[i] = bf16_to_float(narrow[i]);
    }
    if (is_bf16) g.b = (Matrix){NULL, g.b.row_stride, g.b.column_stride, narrow};
    (rounds ? kernels->gemm_in_bf16 : kernels->gemm)(&g, scratch);
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j <= n; j++) { // the last column is not the product's
            double expected = g.accumulate || j == n ? before[i * (n + 1) + j] : 0;
            for (int64_t p = 0; p < k && j < n; p++)
                expected += operand(a[i * g.a.row_stride + p * g.a.column_stride], rounds) *
                            operand(b[p * g.b.row_stride + j * g.b.column_stride], rounds);
            CHECK(fabs(c[i * (n + 1) + j] - expected) < 2e-5, "%s: %lld x %lld x %lld, case %d", kernels->name,
                  (long long)m, (long long)n, (long long)k, (int)(bits & 15));
        }
    }
}

TEST(gemm_at_every_edge) {
    static const int64_t sizes[] = {1, 2, 5, 6, 7, 8, 9, 16, 17, 33, 48, 63, 64, 97, 193, 385, 800};
    const Kernels *sets[MAX_KERNEL_SETS];
    kernels_available(sets);
    AUTO_FREE float *scratch = NEW(float, GEMM_SCRATCH);
    for (int set = 0; sets[set]; set++) {
        Random random = {1};
        for (int round = 0; round < 600; round++) {
            int64_t m = sizes[random_below(&random, COUNT_OF(sizes) - 2)],
                    n = sizes[random_below(&random, COUNT_OF(sizes) - 1)];
            int64_t k = sizes[random_below(&random, COUNT_OF(sizes))];
            check_gemm(sets[set], false, &random, m, n, k, scratch);
            if (sets[set]->gemm_in_bf16 && round % 2) check_gemm(sets[set], true, &random, m, n, k, scratch);
        }
    }
}

// The root of the squared error over the squared result, for normal weights of which one group is all zeros.
static double packed_error(const Kernels *kernels, int bits, bool transposed, float *y) {
    enum { ROWS = 7, OUT = 64, IN = 192 };
    static float weights[OUT * IN], x[ROWS * IN], expected[ROWS * OUT], scratch[GEMM_SCRATCH];
    Random random = {2};
    int64_t row_stride = transposed ? 1 : IN, column_stride = transposed ? OUT : 1;
    for (int i = 0; i < OUT * IN; i++)
        weights[i / IN * row_stride + i % IN * column_stride] = i < PACKED_GROUP ? 0 : (float)random_normal(&random);
    for (int i = 0; i < ROWS * IN; i++) x[i] = i < PACKED_GROUP ? 0 : (float)random_normal(&random);
    for (int i = 0; i < ROWS * OUT; i++) {
        expected[i] = 0;
        for (int p = 0; p < IN; p++)
            expected[i] += x[i / OUT * IN + p] * weights[i % OUT * row_stride + p * column_stride];
    }
    Type type = packed_type(OUT, IN, bits);
    AUTO_FREE uint32_t *words = NEW(uint32_t, type_count(type));
    ByteGroup groups[ROWS * IN / PACKED_GROUP];
    pack_matrix(weights, row_stride, column_stride, type, words);
    if (bits < 16) kernels->round_to_bytes(COUNT_OF(groups), bits, x, groups);
    kernels->multiply_packed(&(PackedGemm){ROWS, IN / PACKED_COLUMNS, bits, bits < 16 ? (void *)groups : x,
                                           (const float *)words, y, OUT, 0, OUT, NULL},
                             scratch);
    return relative_error(y, expected, COUNT_OF(expected));
}

// A group's largest is about 2.4 deviations. Steps of 2.4 / 127 on both sides give 0.8%, and of 2.4 / 8 on one 8.7%.
// bf16 is off by at most 0.4%, and by half that on average.
TEST(packed_products_lose_only_their_rounding) {
    const Kernels *sets[MAX_KERNEL_SETS];
    kernels_available(sets);
    for (int bits = 4; bits <= 16; bits *= 2) {
        float twin[7 * 64], y[COUNT_OF(twin)];
        NEAR(packed_error(&scalar_kernels, bits, true, twin), 0, bits == 16 ? 0.002 : bits == 8 ? 0.009 : 0.087);
        for (int set = 0; sets[set]; set++) {
            packed_error(sets[set], bits, false, y);
            NEAR(relative_error(y, twin, COUNT_OF(y)), 0, 1e-6);
        }
    }
}

// Many rows go through unpacked blocks of the matrix, and one alone reads it where it lies.
TEST(a_packed_product_has_the_same_bits_with_any_number_of_rows) {
    enum { ROWS = 33, OUT = 64, IN = 23 * PACKED_COLUMNS, GROUPS = IN / PACKED_GROUP };
    static float together[ROWS * OUT], alone[ROWS * OUT], scratch[GEMM_SCRATCH];
    static uint32_t words[OUT * IN];
    static ByteGroup groups[ROWS * GROUPS];
    Random random = {4};
    AUTO_FREE float *weights = random_floats(&random, (int64_t)OUT * IN);
    AUTO_FREE float *x = random_floats(&random, (int64_t)ROWS * IN);
    const Kernels *sets[MAX_KERNEL_SETS];
    kernels_available(sets);
    for (int bits = 4; bits <= 8; bits *= 2) {
        pack_matrix(weights, IN, 1, packed_type(OUT, IN, bits), words);
        for (int set = 0; sets[set]; set++) {
            sets[set]->round_to_bytes(COUNT_OF(groups), bits, x, groups);
            PackedGemm g = {ROWS, IN / PACKED_COLUMNS, bits, groups, (const float *)words, together, OUT, 0, OUT, NULL};
            sets[set]->multiply_packed(&g, scratch);
            g.rows = 1;
            for (int64_t row = 0; row < ROWS; row++) {
                g.x = groups + row * GROUPS;
                g.y = alone + row * OUT;
                sets[set]->multiply_packed(&g, scratch);
            }
            assert_memory_equal(together, alone, sizeof alone);
        }
    }
}

// Steps of 2.4 / 8 deviations give 8.7%, as above, and a weight as large as the largest but opposite is clipped.
TEST(repacking_in_four_bits_loses_only_its_rounding) {
    enum { OUT = 64, IN = 192 };
    static float weights[OUT * IN], repacked[OUT * IN];
    static uint32_t eight[OUT * IN], four[OUT * IN];
    Random random = {5};
    for (int i = 0; i < OUT * IN; i++) weights[i] = i < PACKED_GROUP ? 0 : (float)random_normal(&random);
    pack_matrix(weights, IN, 1, packed_type(OUT, IN, 8), eight);
    repack_in_four_bits(eight, packed_type(OUT, IN, 8), four);
    for (int i = 0; i < OUT * IN; i++) {
        FourBitGroup group = read_four_bit_group(four, packed_type(OUT, IN, 4), i / IN, i % IN / PACKED_GROUP);
        repacked[i] = bf16_to_float(group.scale) * (float)(group.codes[i % PACKED_GROUP] - FOUR_BIT_ZERO);
    }
    NEAR(relative_error(repacked, weights, COUNT_OF(weights)), 0, 0.09);
}

static double logistic(double x) { return 1 / (1 + exp(-x)); }

static void check_function(const Kernels *kernels, Elementwise operation, double (*exact)(double)) {
    enum { COUNT = 20001 };
    static float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) x[i] = (float)(80 * pow((i - 10000) / 10000.0, 5)); // dense near zero
    kernels->map(operation, COUNT, y, x, x, x);
    for (int i = 0; i < COUNT; i++)
        CHECK(fabs(y[i] - exact(x[i])) <= 3e-7 * fabs(exact(x[i])), "%s: operation %d at %g", kernels->name, operation,
              x[i]);
    float special[] = {-INFINITY, -1e30F, -200, 200, 1e30F, INFINITY, NAN};
    kernels->map(operation, COUNT_OF(special), y, special, special, special);
    for (int i = 0; i < 6; i++)
        CHECK(y[i] == (float)exact(special[i]), "%s: operation %d at %g", kernels->name, operation, special[i]);
    assert_true(isnan(y[6]));
}

static void check_logarithm(const Kernels *kernels) {
    enum { COUNT = 20001 };
    static float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) // dense near 1, and down to the subnormals
        x[i] = (float)exp((i < 10000 ? 103 : 88) * pow((i - 10000) / 10000.0, 5));
    kernels->map(E_LOG, COUNT, y, x, x, x);
    for (int i = 0; i < COUNT; i++)
        CHECK(fabs(y[i] - log((double)x[i])) <= 3e-7 * fabs(log((double)x[i])), "%s: the logarithm of %g",
              kernels->name, x[i]);
    float special[] = {0, INFINITY, -1, NAN};
    kernels->map(E_LOG, COUNT_OF(special), y, special, special, special);
    assert_true(y[0] == -INFINITY && y[1] == INFINITY && isnan(y[2]) && isnan(y[3]));
}

TEST(bf16_rounds_to_the_nearest_and_keeps_nan) {
    uint32_t bits[] = {0x3F808000, 0x3F818000, 0x3F808001, 0xBF807FFF, 0x7F7FFFFF, 0x7F800001, 0xFFFFFFFF, 0x00000001};
    const uint16_t expected[] = {0x3F80, 0x3F82, 0x3F81, 0xBF80, 0x7F80, 0x7FC0, 0x7FC0, 0};
    const Kernels *sets[MAX_KERNEL_SETS];
    kernels_available(sets);
    for (int set = 0; sets[set]; set++) {
        uint16_t rounded[COUNT_OF(bits)];
        sets[set]->narrow(COUNT_OF(bits), rounded, (const float *)bits);
        assert_memory_equal(rounded, expected, sizeof expected);
    }
}

TEST(functions_are_accurate) {
    const Kernels *sets[MAX_KERNEL_SETS];
    kernels_available(sets);
    for (int set = 0; sets[set]; set++) {
        check_logarithm(sets[set]);
        check_function(sets[set], E_EXP, exp);
        check_function(sets[set], E_TANH, tanh);
        check_function(sets[set], E_SIGMOID, logistic);
    }
}

RUN_TESTS(ONCE(gemm_at_every_edge), ONCE(packed_products_lose_only_their_rounding),
          ONCE(a_packed_product_has_the_same_bits_with_any_number_of_rows),
          ONCE(repacking_in_four_bits_loses_only_its_rounding), ONCE(bf16_rounds_to_the_nearest_and_keeps_nan),
          ONCE(functions_are_accurate))
