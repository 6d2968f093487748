// The vector primitives of Arm's NEON, but for dot_bytes.
#pragma once

#include <arm_neon.h>

#define LANES 4
#include "cpu/kernels/vector.h"

enum { TILE_VECTORS = 4, TRANSPOSE_SIZE = 4, EIGHT_BITS_ARE_SIGNED = 1 }; // 24 of the 32 registers hold sums

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
INLINE Floats first_if_larger(Floats a, Floats b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
INLINE Masks larger_integers(Masks a, Masks b) { return vmaxq_s32(a, b); }
INLINE Floats load_bytes(const int8_t *from) { return (Floats){from[0], from[1], from[2], from[3]}; }
INLINE Floats square_root(Floats x) { return vsqrtq_f32(x); }
INLINE Floats choose(Masks test, Floats a, Floats b) { return vbslq_f32((uint32x4_t)test, a, b); }
INLINE float sum_lanes(Floats x) { return vaddvq_f32(x); }

typedef int8x16_t Codes;
INLINE Codes prepare_codes(Words codes, int bits) { return (Codes)(bits == 8 ? codes ^ 0x80808080 : codes); }

INLINE Floats load_bf16(const uint16_t *from) { return (Floats)vshll_n_u16(vld1_u16(from), 16); }
INLINE int32_t largest_lane(Masks x) { return vmaxvq_s32(x); }

INLINE void store_sums_of_four(float *to, const Floats *x) {
    store(to, vpaddq_f32(vpaddq_f32(x[0], x[1]), vpaddq_f32(x[2], x[3])));
}

INLINE void store_low_bytes(int8_t *to, Words x) {
    uint16x4_t halves = vmovn_u32(x);
    uint8x8_t bytes = vmovn_u16(vcombine_u16(halves, halves));
    memcpy(to, &bytes, LANES);
}

INLINE Floats load_first(const float *from, int count) {
    Floats vector = {0};
    memcpy(&vector, from, count * sizeof *from);
    return vector;
}

INLINE void store_first(float *to, Floats vector, int count) { memcpy(to, &vector, count * sizeof *to); }

INLINE void transpose_square(float *to, int64_t to_stride, const float *from, int64_t from_stride) {
    float32x4x2_t even = vzipq_f32(load(from), load(from + 2 * from_stride));
    float32x4x2_t odd = vzipq_f32(load(from + from_stride), load(from + 3 * from_stride));
    for (int64_t half = 0; half < 2; half++) {
        store(to + 2 * half * to_stride, vzip1q_f32(even.val[half], odd.val[half]));
        store(to + (2 * half + 1) * to_stride, vzip2q_f32(even.val[half], odd.val[half]));
    }
}
