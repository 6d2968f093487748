// The kernels for AVX2 with FMA.
#include "cpu/kernels/avx2.h"

// The instruction takes one side unsigned and adds pairs in 16 bits. A whole group of 4-bit codes fits in those. Full
// bytes would overflow at once, so 8-bit codes lend their signs to the other side.
enum { EIGHT_BITS_ARE_SIGNED = 1 };
#define FOUR_BITS_SUM_IN_PAIRS
INLINE Masks join_pairs(Masks pairs) { return (Masks)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(1)); }

typedef struct {
    __m256i sizes, signs;
} Codes;

INLINE Codes prepare_codes(Words codes, int bits) {
    __m256i with_sign = (__m256i)(codes ^ 0x80808080);
    return bits == 4 ? (Codes){.sizes = (__m256i)codes} : (Codes){_mm256_abs_epi8(with_sign), with_sign};
}

// The additions are spelled out, or GCC puts them off and keeps their terms on the stack.
INLINE Masks dot_bytes(Masks sums, Codes codes, Masks four, int bits) {
    if (bits == 4) {
        __asm__ volatile("vpaddw %1, %0, %0" : "+x"(sums) : "x"(_mm256_maddubs_epi16(codes.sizes, (__m256i)four)));
        return sums;
    }
    __m256i pairs = _mm256_maddubs_epi16(codes.sizes, _mm256_sign_epi8((__m256i)four, codes.signs));
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sums) : "x"(join_pairs((Masks)pairs)));
    return sums;
}

#include "cpu/kernels/bodies.h"

const Kernels avx2_kernels = {.name = "avx2", USUAL_KERNELS(multiply_packed)};
const Kernels avx2_vnni_kernels = {.name = "avx2-vnni", USUAL_KERNELS(multiply_packed_with_avx2_vnni)};
