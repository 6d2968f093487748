// Transposes 8 x 8 floats with AVX.
#pragma once

#include <immintrin.h>

#include "cpu/kernels/vector.h"

enum { TRANSPOSE_SIZE = 8 };

INLINE void transpose_square(float *to, int64_t to_stride, const float *from, int64_t from_stride) {
#pragma GCC unroll 2
    for (int64_t column = 0; column < 8; column += 4) {
        __m256 rows[4]; // four columns of row i in the low half, and of row i + 4 in the high half
#pragma GCC unroll 4
        for (int64_t i = 0; i < 4; i++)
            rows[i] = _mm256_loadu2_m128(from + (i + 4) * from_stride + column, from + i * from_stride + column);
        __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
        __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
        _mm256_storeu_ps(to + (column + 0) * to_stride, _mm256_shuffle_ps(low01, low23, 0x44));
        _mm256_storeu_ps(to + (column + 1) * to_stride, _mm256_shuffle_ps(low01, low23, 0xEE));
        _mm256_storeu_ps(to + (column + 2) * to_stride, _mm256_shuffle_ps(high01, high23, 0x44));
        _mm256_storeu_ps(to + (column + 3) * to_stride, _mm256_shuffle_ps(high01, high23, 0xEE));
    }
}
