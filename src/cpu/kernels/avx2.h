// The vector primitives of AVX2 with FMA, but for the dot products of bytes.
#pragma once

#define LANES 8
#include "cpu/kernels/x86_transpose.h"

enum { TILE_VECTORS = 2 }; // 12 of the 16 registers hold sums

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Floats first_if_larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Masks larger_integers(Masks a, Masks b) { return (Masks)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE Floats load_bytes(const int8_t *from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)from)));
}
INLINE Floats square_root(Floats x) { return _mm256_sqrt_ps(x); }
INLINE Floats choose(Masks test, Floats a, Floats b) { return _mm256_blendv_ps(b, a, (Floats)test); }

INLINE float sum_lanes(Floats x) {
    __m128 four = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE __m256i first_lanes(int count) { return (__m256i)((Masks){0, 1, 2, 3, 4, 5, 6, 7} < count); }
INLINE Floats load_first(const float *from, int count) { return _mm256_maskload_ps(from, first_lanes(count)); }
INLINE void store_first(float *to, Floats vector, int count) { _mm256_maskstore_ps(to, first_lanes(count), vector); }

INLINE Floats load_bf16(const uint16_t *from) {
    return (Floats)((Words)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)from)) << 16);
}

INLINE void store_sums_of_four(float *to, const Floats *x) {
    Floats fours = _mm256_hadd_ps(_mm256_hadd_ps(x[0], x[1]), _mm256_hadd_ps(x[2], x[3]));
    _mm_storeu_ps(to, _mm256_castps256_ps128(fours) + _mm256_extractf128_ps(fours, 1));
}

INLINE int32_t largest_lane(Masks x) {
    __m128i four = _mm_max_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
    __m128i two = _mm_max_epi32(four, _mm_shuffle_epi32(four, 0x4E));
    return _mm_cvtsi128_si32(_mm_max_epi32(two, _mm_shuffle_epi32(two, 0xB1)));
}

INLINE void store_low_bytes(int8_t *to, Words x) {
    __m256i fours = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0C080400));
    _mm_storel_epi64((__m128i *)to,
                     _mm_unpacklo_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256(fours, 1)));
}

void multiply_packed_with_avx2_vnni(const PackedGemm *gemm, float *scratch);
