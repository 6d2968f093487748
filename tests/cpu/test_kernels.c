// Every instruction set against arithmetic in double.
#include "support/support.h"

#include "base/random.h"
#include "cpu/kernels/kernels.h"

static float *random_floats(Random *random, int64_t count) {
    float *values = NEW(float, count); // exactly sized, so that a sanitizer sees any overrun
    for (int64_t i = 0; i < count; i++) values[i] = (float)(random_uniform(random) - 0.5);
    return values;
}

static void check_gemm(const Kernels *kernels, Random *random, int64_t m, int64_t n, int64_t k, float *scratch) {
    AUTO_FREE float *a = random_floats(random, m * k);
    AUTO_FREE float *b = random_floats(random, k * n);
    AUTO_FREE float *before = random_floats(random, m * (n + 1));
    AUTO_FREE float *c = duplicate(before, m * (n + 1) * sizeof(float));
    uint64_t bits = random_bits(random);
    Gemm g = {
        m, n,     k,       bits & 1 ? by_rows(a, k) : by_columns(a, m), bits & 2 ? by_rows(b, n) : by_columns(b, k),
        c, n + 1, bits & 4};
    AUTO_FREE uint16_t *narrow = NEW(uint16_t, k * n);
    bool is_bf16 = bits & 8 && (bits & 2 ? n : k) % 2 == 0;
    for (int64_t i = 0; is_bf16 && i < k * n; i++) {
        narrow[i] = bf16_from_float(b[i]);
        b[i] = bf16_to_float(narrow[i]);
    }
    if (is_bf16) g.b = (Matrix){NULL, g.b.row_stride, g.b.column_stride, narrow};
    kernels->gemm(&g, scratch);
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j <= n; j++) { // the last column is not the product's
            double expected = g.accumulate || j == n ? before[i * (n + 1) + j] : 0;
            for (int64_t p = 0; p < k && j < n; p++)
                expected += (double)a[i * g.a.row_stride + p * g.a.column_stride] *
                            b[p * g.b.row_stride + j * g.b.column_stride];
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
            check_gemm(sets[set], &random, m, n, sizes[random_below(&random, COUNT_OF(sizes))], scratch);
        }
    }
}

// The root of the squared error over the squared result, for normal weights of which one group is all zeros.
static double packed_error(const Kernels *kernels, int bits, bool transposed, float *y) {
    enum { ROWS = 7, OUT = 64, IN = 192 };
    static float weights[OUT * IN], x[ROWS * IN], expected[ROWS * OUT];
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
                                           (const float *)words, y, OUT, 0, OUT, NULL});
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
          ONCE(bf16_rounds_to_the_nearest_and_keeps_nan), ONCE(functions_are_accurate))
