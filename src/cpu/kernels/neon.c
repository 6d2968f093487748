// The kernels for any 64-bit Arm.
#include "cpu/kernels/neon.h"

INLINE Masks dot_bytes(Masks sums, Codes codes, Masks four, int bits) {
    (void)bits;
    int8x16_t a = codes, b = (int8x16_t)four;
    return vpadalq_s16(sums, vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
}

#include "cpu/kernels/bodies.h"

const Kernels neon_kernels = {.name = "neon", USUAL_KERNELS(multiply_packed)};
