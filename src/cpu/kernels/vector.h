// The vector types. Define LANES first. GCC and Clang give them the arithmetic and comparison operators.
#pragma once

#include <math.h>

#include "base/memory.h"
#include "cpu/kernels/kernels.h"

// Inlining gives a kernel a copy for each constant that it is called with. That is slow to compile, and isn't worth it
// for the scalar twins or under a sanitizer, except in the innermost loop of training.
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#if LANES == 1 || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define INLINE static inline
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized" // without the constants, it can't tell which sums are used
#endif
#else
#define INLINE ALWAYS_INLINE
#endif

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
