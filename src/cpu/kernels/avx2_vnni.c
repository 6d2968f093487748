// The one kernel that differs for AVX2 with dot products of bytes, which Intel's laptops have had since Alder Lake.
#include "cpu/kernels/avx2.h"
#include "cpu/kernels/unsigned_codes.h"

INLINE Masks dot_bytes(Masks sums, Codes codes, Masks four, int bits) {
    (void)bits;
    return (Masks)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)codes, (__m256i)four);
}

#pragma GCC diagnostic ignored "-Wunused-function" // the other kernels that this brings in
#include "cpu/kernels/packed_blocks_body.h"

void multiply_packed_with_avx2_vnni(const PackedGemm *gemm, float *scratch) { multiply_packed(gemm, scratch); }
