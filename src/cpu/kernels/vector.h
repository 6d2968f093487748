// The vector types. Define LANES first. GCC and Clang give them the arithmetic and comparison operators.
#pragma once

#include <math.h>

#include "base/memory.h"
#include "cpu/kernels/kernels.h"

#define INLINE static inline __attribute__((always_inline))

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Masks __attribute__((vector_size(4 * LANES))); // signed integers; a comparison gives 0 or -1
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));

typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));

INLINE Floats splat(float value) { return value - (Floats){0}; }

INLINE Floats load(const float *from) {
    Floats vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

INLINE void store(float *to, Floats vector) { memcpy(to, &vector, sizeof vector); }
