// Vector functions, good to a few units in the last place. NaN passes through them.
#pragma once

// Runs the statement on each vector of n elements. In it, GET(p) and PUT(p, v) touch only the `live` lanes at p + at.
// NOLINTBEGIN(bugprone-macro-parentheses): a statement takes none
#define EACH_VECTOR(n, statement)                                                                                      \
    do {                                                                                                               \
        int64_t at = 0;                                                                                                \
        for (const int live = LANES; at + live <= (n); at += live) statement;                                          \
        const int live = (int)((n)-at);                                                                                \
        if (live > 0) statement;                                                                                       \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)
#define GET(from) load_some((from) + at, live)
#define PUT(to, vector) store_some((to) + at, vector, live)

INLINE Floats load_some(const float *from, int count) { return count == LANES ? load(from) : load_first(from, count); }

INLINE void store_some(float *to, Floats vector, int count) {
    if (count == LANES)
        store(to, vector);
    else
        store_first(to, vector, count);
}

INLINE Floats load_some_bf16(const uint16_t *from, int count) {
    uint16_t padded[LANES] = {0};
    for (int i = 0; i < LANES && i < count && count < LANES; i++) padded[i] = from[i];
    return load_bf16(count == LANES ? from : padded);
}

INLINE Floats half_of(Words pairs, int half) { return (Floats)(half ? pairs & 0xFFFF0000 : pairs << 16); } // of bf16

INLINE Floats fill_dead_lanes(Floats x, int live, float filler) {
    static const float lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return live == LANES ? x : choose(load(lane_numbers) < (float)live, x, splat(filler));
}

INLINE Masks is_nan(Floats x) { return ((Masks)x & 0x7FFFFFFF) > 0x7F800000; }
INLINE Floats larger(Floats a, Floats b) { return choose((a > b) | is_nan(a), a, b); }
INLINE Floats smaller(Floats a, Floats b) { return choose((a < b) | is_nan(a), a, b); }
INLINE Floats at_least(Floats x, float floor) { return first_if_larger(splat(floor), x); }
INLINE Floats at_least_each(Floats x, Floats floor) { return first_if_larger(x, floor); } // drops a NaN in x
INLINE Floats at_most(Floats x, float ceiling) { return choose(x > ceiling, splat(ceiling), x); }

// Writes e^x as power * (1 + fraction), where power is a power of two. For x from -87 to 88.
INLINE Floats exp_parts(Floats x, Floats *power) {
    const float rounder = 0x1.8p23F; // adding it leaves the nearest integer in the low bits
    Floats shifted = multiply_add(x, splat(1.44269504F), splat(rounder)), n = shifted - rounder;
    *power = (Floats)(((Words)shifted + 127) << 23);
    // ln 2 in two parts, the first short enough that its product with n is exact.
    Floats r = multiply_add(n, splat(-1.42860677e-6F), multiply_add(n, splat(-0x1.62e4p-1F), x));
    Floats series = multiply_add(r, splat(1.0F / 5040), splat(1.0F / 720));
    series = multiply_add(series, r, splat(1.0F / 120));
    series = multiply_add(series, r, splat(1.0F / 24));
    series = multiply_add(series, r, splat(1.0F / 6));
    series = multiply_add(series, r, splat(0.5F));
    return multiply_add(series, r * r, r);
}

INLINE Floats small_exponential(Floats x) { // for x up to 88
    Floats power, fraction = exp_parts(x, &power);
    return choose(x < -87.0F, splat(0), multiply_add(power, fraction, power));
}

INLINE Floats exponential(Floats x) { return choose(x > 88.3F, splat(INFINITY), small_exponential(x)); }

// Going through e^2x - 1 keeps small arguments accurate.
INLINE Floats hyperbolic_tangent(Floats x) {
    Floats power, fraction = exp_parts(at_most(at_least(x + x, -20), 20), &power);
    Floats less_one = multiply_add(power, fraction, power - 1.0F);
    return less_one / (less_one + 2.0F);
}

// With x = 2^n m for an m near 1, and s = (m - 1) / (m + 1), ln m is 2 (s + s³/3 + s⁵/5 + ...).
INLINE Floats logarithm(Floats x) {
    const uint32_t root_of_half = 0x3F3504F3;
    Masks is_tiny = x < 0x1p-126F;
    Words bits = (Words)choose(is_tiny, x * 0x1p23F, x) - root_of_half;
    Floats n = __builtin_convertvector(((Masks)bits >> 23) - (is_tiny & 23), Floats);
    Floats m = (Floats)((bits & 0x7FFFFF) + root_of_half), s = (m - 1.0F) / (m + 1.0F), square = s * s;
    Floats series = multiply_add(square, splat(2.0F / 9), splat(2.0F / 7));
    series = multiply_add(series, square, splat(2.0F / 5));
    series = multiply_add(series, square, splat(2.0F / 3));
    Floats result = multiply_add(n, splat(0.693147181F), multiply_add(series * square, s, s + s));
    return choose(x > 0.0F, choose(x < INFINITY, result, x), choose(x == 0.0F, splat(-INFINITY), splat(NAN)));
}
