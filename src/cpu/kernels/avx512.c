// The kernels for AVX-512.
#define LANES 16
#include "cpu/kernels/unsigned_codes.h"
#include "cpu/kernels/x86_transpose.h"

enum { TILE_VECTORS = 4 }; // 24 of the 32 registers hold sums

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Floats first_if_larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Masks larger_integers(Masks a, Masks b) { return (Masks)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE Floats load_bytes(const int8_t *from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)from)));
}
INLINE Floats square_root(Floats x) { return _mm512_sqrt_ps(x); }
INLINE float sum_lanes(Floats x) { return _mm512_reduce_add_ps(x); }

INLINE Floats choose(Masks test, Floats a, Floats b) {
    return _mm512_mask_blend_ps(_mm512_movepi32_mask((__m512i)test), b, a);
}

INLINE __mmask16 first_lanes(int count) { return (__mmask16)((1U << count) - 1); }
INLINE Floats load_first(const float *from, int count) { return _mm512_maskz_loadu_ps(first_lanes(count), from); }
INLINE void store_first(float *to, Floats vector, int count) { _mm512_mask_storeu_ps(to, first_lanes(count), vector); }

INLINE Floats load_bf16(const uint16_t *from) {
    return (Floats)((Words)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)from)) << 16);
}

INLINE void store_sums_of_four(float *to, const Floats *x) {
    Floats low = _mm512_unpacklo_ps(x[0], x[1]) + _mm512_unpackhi_ps(x[0], x[1]);
    Floats high = _mm512_unpacklo_ps(x[2], x[3]) + _mm512_unpackhi_ps(x[2], x[3]);
    Floats fours = _mm512_shuffle_ps(low, high, 0x44) + _mm512_shuffle_ps(low, high, 0xEE);
    __m256 twos = _mm512_castps512_ps256(fours) + _mm512_extractf32x8_ps(fours, 1);
    _mm_storeu_ps(to, _mm256_castps256_ps128(twos) + _mm256_extractf128_ps(twos, 1));
}

INLINE int32_t largest_lane(Masks x) { return _mm512_reduce_max_epi32((__m512i)x); }
INLINE void store_low_bytes(int8_t *to, Words x) { _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)x)); }

// The first processors with AVX-512 lack VNNI.
#define CAN_MULTIPLY_PACKED __builtin_cpu_supports("avx512vnni")
#define PACKED_FALLBACK avx2_kernels
INLINE Masks dot_bytes(Masks sums, Codes codes, Masks four, int bits) {
    (void)bits;
    return (Masks)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)codes, (__m512i)four);
}

// Only the second set below uses these.
#define HAS_BF16_DOTS
INLINE Floats dot_pairs(Floats a, Floats b, Floats sums) { return _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b); }
INLINE Floats narrow_pairs(Floats first, Floats second) { return (Floats)_mm512_cvtne2ps_pbh(second, first); }

INLINE Floats pair_up(Floats low, Floats high) {
    const Words lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Floats)_mm512_permutexvar_epi16((__m512i)(lanes | (lanes + LANES) << 16), (__m512i)narrow_pairs(low, high));
}

#include "cpu/kernels/bodies.h"

const Kernels avx512_kernels = {.name = "avx512", USUAL_KERNELS(multiply_packed)};
const Kernels avx512_bf16_kernels = {.name = "avx512-bf16", USUAL_KERNELS(multiply_packed), BF16_KERNELS};
