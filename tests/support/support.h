// What the unit tests share. Include it first: cmocka has a `fail` of its own.
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "checkpoint/checkpoint.h"
#include "formats/json.h"
#include "formats/tensors.h"

__attribute__((noreturn)) void stop_test(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
#define CHECK(condition, ...) ((condition) ? (void)0 : stop_test(__FILE__, __LINE__, __VA_ARGS__))
#define OK(call) CHECK(call, "%s: %s", #call, error_message())
#define REFUSED(call, words)                                                                                           \
    CHECK(!(call) && strstr(error_message(), words), "expected an error with \"%s\", got \"%s\"", words,               \
          error_message())
#define NEAR(actual, expected, tolerance)                                                                              \
    CHECK(fabs((double)(actual) - (double)(expected)) <= (tolerance), "%s is %.9g, not %.9g", #actual,                 \
          (double)(actual), (double)(expected))

#define TEST(name) static void name(void **state __attribute__((unused)))
#define RUN_TESTS(...)                                                                                                 \
    int main(void) {                                                                                                   \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                                               \
        return cmocka_run_group_tests(tests, start_tests, end_tests);                                                  \
    }
#define ONCE(test) cmocka_unit_test(test)
// The test's `*state` is then a device's name, for test_device.
#define ON(device, test)                                                                                               \
    { #test " on " device, test, NULL, NULL, device }
#if WITH_XLA
#define ON_BOTH(test) ON("cpu", test), ON("xla-cpu", test)
#else
#define ON_BOTH(test) ON("cpu", test)
#endif

// XLA compiles five times slower on AddressSanitizer's allocator, so that build gives it only enough to cover our side
// of it.
#ifdef __SANITIZE_ADDRESS__
#define SPARES_XLA 1
#define ON_BOTH_UNLESS_SANITIZED(test) ON("cpu", test)
#else
#define SPARES_XLA 0
#define ON_BOTH_UNLESS_SANITIZED(test) ON_BOTH(test)
#endif

Device *test_device(const char *name); // opened once
int start_tests(void **state);         // gives them a base directory of their own
int end_tests(void **state);

double largest_error(const float *actual, const float *expected, int64_t count);  // infinite if either has a NaN
double relative_error(const float *actual, const float *expected, int64_t count); // of the norms

// The caller frees what these return.
json_t *golden_cases(void);
void *golden_tensor(const char *name, DType dtype); // from expected.safetensors
Model *golden_model(Device *device);
Tokenizer *golden_tokenizer(void);
Ints ints_of_json(const json_t *array);
char *temporary_file(const char *name, Slice contents); // in a folder that goes when the tests end

void assert_ints_equal(const Ints *actual, const json_t *expected);
