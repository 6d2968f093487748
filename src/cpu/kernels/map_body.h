// Element-wise operations, on floats and on integers held in floats' bits.
#pragma once

#include "cpu/kernels/math_body.h"

INLINE Floats as_bool(Masks test) { return (Floats)(test & 1); }

INLINE Floats apply(Elementwise operation, Floats a, Floats b, Floats c) {
    switch (operation) {
    case E_COPY: break;
    case E_NEGATE: return -a;
    case E_EXP: return exponential(a);
    case E_LOG: return logarithm(a);
    case E_TANH: return hyperbolic_tangent(a);
    case E_SIGMOID: return 1.0F / (1.0F + exponential(-a));
    case E_SQRT: return square_root(a);
    case E_RSQRT: return 1.0F / square_root(a);
    case E_RELU_SQUARED: return at_least(a, 0) * at_least(a, 0);
    case E_TO_FLOAT: return __builtin_convertvector((Masks)a, Floats);
    case E_TO_INT: return (Floats) __builtin_convertvector(a, Masks);
    case E_ADD: return a + b;
    case E_SUB: return a - b;
    case E_MUL: return a * b;
    case E_DIV: return a / b;
    case E_MAX: return larger(a, b);
    case E_MIN: return smaller(a, b);
    case E_LESS: return as_bool(a < b);
    case E_LESS_EQUAL: return as_bool(a <= b);
    case E_EQUAL: return as_bool(a == b);
    case E_INT_ADD: return (Floats)((Words)a + (Words)b);
    case E_INT_SUB: return (Floats)((Words)a - (Words)b);
    case E_INT_MUL: return (Floats)((Words)a * (Words)b);
    case E_INT_MAX: return choose((Masks)a > (Masks)b, a, b);
    case E_INT_MIN: return choose((Masks)a < (Masks)b, a, b);
    case E_INT_LESS: return as_bool((Masks)a < (Masks)b);
    case E_INT_LESS_EQUAL: return as_bool((Masks)a <= (Masks)b);
    case E_INT_EQUAL: return as_bool((Masks)a == (Masks)b);
    case E_AND: return (Floats)((Words)a & (Words)b);
    case E_XOR: return (Floats)((Words)a ^ (Words)b);
    case E_SHIFT_RIGHT: return (Floats)(((Words)a >> ((Words)b & 31)) & (Words)((Words)b < 32));
    case E_SELECT: return choose((Masks)a != 0, b, c);
    }
    return a;
}

INLINE void map_with(Elementwise operation, int64_t n, float *out, const float *a, const float *b, const float *c) {
    EACH_VECTOR(n, PUT(out, apply(operation, GET(a), GET(b), GET(c))));
}

// One loop for each operation, so that the choice is made outside it.
#define LOOP_FOR(operation)                                                                                            \
    case operation:                                                                                                    \
        map_with(operation, n, out, a, b, c);                                                                          \
        break
#define LOOPS_FOR(first, second, third, fourth)                                                                        \
    LOOP_FOR(first);                                                                                                   \
    LOOP_FOR(second);                                                                                                  \
    LOOP_FOR(third);                                                                                                   \
    LOOP_FOR(fourth)

static void map(Elementwise operation, int64_t n, float *out, const float *a, const float *b, const float *c) {
    switch (operation) {
        LOOPS_FOR(E_COPY, E_NEGATE, E_EXP, E_LOG);
        LOOPS_FOR(E_TANH, E_SIGMOID, E_SQRT, E_RSQRT);
        LOOPS_FOR(E_RELU_SQUARED, E_TO_FLOAT, E_TO_INT, E_SELECT);
        LOOPS_FOR(E_ADD, E_SUB, E_MUL, E_DIV);
        LOOPS_FOR(E_MAX, E_MIN, E_LESS, E_LESS_EQUAL);
        LOOPS_FOR(E_EQUAL, E_INT_ADD, E_INT_SUB, E_INT_MUL);
        LOOPS_FOR(E_INT_MAX, E_INT_MIN, E_INT_LESS, E_INT_LESS_EQUAL);
        LOOPS_FOR(E_INT_EQUAL, E_AND, E_XOR, E_SHIFT_RIGHT);
    }
}

static void fill(int64_t n, float *out, const float *word) {
    uint32_t bits;
    memcpy(&bits, word, sizeof bits);
    Floats vector = (Floats)((Words){0} + bits);
    EACH_VECTOR(n, PUT(out, vector));
}
