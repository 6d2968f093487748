// The kernels for an Arm with dot products of bytes.
#include "cpu/kernels/neon.h"

INLINE Masks dot_bytes(Masks sums, Codes codes, Masks four, int bits) {
    (void)bits;
    return vdotq_s32(sums, codes, (int8x16_t)four);
}

#include "cpu/kernels/bodies.h"

const Kernels neon_dot_kernels = {.name = "neon-dot", USUAL_KERNELS(multiply_packed)};
