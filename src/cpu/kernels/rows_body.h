// Reductions and other work on one row at a time.
#pragma once

#include "cpu/kernels/math_body.h"

static float sum(int64_t n, const float *x) {
    Floats total = {0};
    EACH_VECTOR(n, total += GET(x));
    return sum_lanes(total);
}

// Turns floats' bits into integers that are in the same order, and back.
INLINE Masks in_float_order(Masks bits) { return bits ^ (bits >> 31 & 0x7FFFFFFF); }

INLINE float largest_of_lanes(Floats x) {
    return ((Floats)in_float_order((Masks){0} + largest_lane(in_float_order((Masks)x))))[0];
}

static float largest(int64_t n, const float *x) {
    Floats best = splat(-INFINITY);
    Masks sizes = {0}; // as integers, a NaN is the largest
    EACH_VECTOR(n, {
        best = at_least_each(fill_dead_lanes(GET(x), live, -INFINITY), best);
        sizes = larger_integers(sizes, (Masks)GET(x) & 0x7FFFFFFF);
    });
    return is_nan((Floats)((Masks){0} + largest_lane(sizes)))[0] ? NAN : largest_of_lanes(best);
}

static float dot(int64_t n, const float *x, const float *y) {
    Floats total = {0};
    EACH_VECTOR(n, total = multiply_add(GET(x), GET(y), total));
    return sum_lanes(total);
}

static void scale(int64_t n, float *out, float a, const float *x) { EACH_VECTOR(n, PUT(out, a * GET(x))); }

static void combine(int64_t n, float *out, float a, const float *x, float b, const float *y) {
    EACH_VECTOR(n, PUT(out, multiply_add(splat(a), GET(x), b * GET(y))));
}

static void widen(int64_t n, float *out, const uint16_t *bf16) {
    EACH_VECTOR(n, PUT(out, load_some_bf16(bf16 + at, live)));
}

// To the nearest, ties to even.
static void narrow(int64_t n, uint16_t *bf16, const float *x) {
    EACH_VECTOR(n, {
        Words bits = (Words)choose(is_nan(GET(x)), splat(NAN), GET(x));
        Halves rounded = __builtin_convertvector((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, Halves);
        memcpy(bf16 + at, &rounded, live * sizeof *bf16);
    });
}

static void rope(int64_t half, float *out, const float *x, const float *cos, const float *sin) {
    EACH_VECTOR(half, {
        Floats a = GET(x);
        Floats b = GET(x + half);
        PUT(out, multiply_add(a, GET(cos), b * GET(sin)));
        PUT(out + half, multiply_add(b, GET(cos), -a * GET(sin)));
    });
}

static float exp_sum(int64_t n, float *out, const float *x, float scale, float shift) {
    enum { RUN = 1024 }; // summing a vocabulary in one go would lose digits
    double total = 0;
    for (; n > 0; n -= RUN, out += RUN, x += RUN) {
        Floats run_total = {0};
        EACH_VECTOR(MIN(n, RUN), {
            Floats e = exponential(multiply_add(GET(x), splat(scale), splat(-shift)));
            PUT(out, e);
            run_total += fill_dead_lanes(e, live, 0);
        });
        total += sum_lanes(run_total);
        if (n <= RUN) break;
    }
    return (float)total;
}

static void softmax_gradient(int64_t n, float *dp, const float *p, float expected, float scale) {
    EACH_VECTOR(n, PUT(dp, scale * GET(p) * (GET(dp) - expected)));
}

static void soft_cap(int64_t n, float *x, float cap) {
    float inverse = 1 / cap;
    EACH_VECTOR(n, PUT(x, cap * hyperbolic_tangent(inverse * GET(x))));
}

static void soft_cap_gradient(int64_t n, float *capped, const float *dy, float scale, float cap) {
    float curve = cap > 0 ? -scale / (cap * cap) : 0;
    EACH_VECTOR(n, PUT(capped, multiply_add(curve * GET(capped), GET(capped), splat(scale)) * GET(dy)));
}
