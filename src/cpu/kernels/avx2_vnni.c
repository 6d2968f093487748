// The kernels for AVX2 with dot products of bytes, which Intel's laptops have had since Alder Lake.
#include "cpu/kernels/avx2.h"
#include "cpu/kernels/unsigned_codes.h"

INLINE Masks dot_bytes(Masks sums, Codes codes, Masks four, int bits) {
    (void)bits;
    return (Masks)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)codes, (__m256i)four);
}

#include "cpu/kernels/bodies.h"

const Kernels avx2_vnni_kernels = {.name = "avx2-vnni", USUAL_KERNELS};
