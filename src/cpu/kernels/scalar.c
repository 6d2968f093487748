// The kernels for any processor, one number at a time.
#define LANES 1
#include "cpu/kernels/unsigned_codes.h"
#include "cpu/kernels/vector.h"

enum { TILE_VECTORS = 2, TRANSPOSE_SIZE = 1 };

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }
INLINE Floats first_if_larger(Floats a, Floats b) { return a[0] > b[0] ? a : b; }
INLINE Masks larger_integers(Masks a, Masks b) { return a[0] > b[0] ? a : b; }
INLINE Floats load_bytes(const int8_t *from) { return splat(*from); }
INLINE Floats square_root(Floats x) { return splat(sqrtf(x[0])); }
INLINE Floats choose(Masks test, Floats a, Floats b) { return test[0] ? a : b; }
INLINE float sum_lanes(Floats x) { return x[0]; }
INLINE Floats load_first(const float *from, int count) { return count ? load(from) : splat(0); }

INLINE void store_first(float *to, Floats vector, int count) {
    if (count) store(to, vector);
}

INLINE void transpose_square(float *to, int64_t to_stride, const float *from, int64_t from_stride) {
    (void)to_stride;
    (void)from_stride;
    *to = *from;
}

INLINE Floats load_bf16(const uint16_t *from) { return (Floats)((Words){*from} << 16); }
INLINE int32_t largest_lane(Masks x) { return x[0]; }
INLINE void store_low_bytes(int8_t *to, Words x) { *to = (int8_t)x[0]; }

INLINE void store_sums_of_four(float *to, const Floats *x) {
    for (int i = 0; i < 4; i++) to[i] = x[i][0];
}

INLINE Masks dot_bytes(Masks sums, Codes codes, Masks four, int bits) {
    (void)bits;
    for (int shift = 0; shift < 32; shift += 8) sums += (uint8_t)(codes[0] >> shift) * (int8_t)(four[0] >> shift);
    return sums;
}

// These gain no speed here. They are the twins of those that do.
#define HAS_BF16_DOTS
INLINE Floats dot_pairs(Floats a, Floats b, Floats sums) {
    sums += (Floats)((Words)a & 0xFFFF0000) * (Floats)((Words)b & 0xFFFF0000);
    return sums + (Floats)((Words)a << 16) * (Floats)((Words)b << 16);
}

INLINE Floats pair_up(Floats low, Floats high) {
    return (Floats)(Words){bf16_from_float(low[0]) | (uint32_t)bf16_from_float(high[0]) << 16};
}

INLINE Floats narrow_pairs(Floats first, Floats second) { return pair_up(first, second); }

#include "cpu/kernels/bodies.h"

const Kernels scalar_kernels = {.name = "scalar", USUAL_KERNELS(multiply_packed), BF16_KERNELS};
