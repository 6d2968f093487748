// Checks a small graph, on seeded random shapes and data: every kernel set, the coarse ops' definitions and XLA must
// agree with the scalar kernels, gradients included, and those gradients must match finite differences.
#pragma once

#include "support/support.h"

#include "base/random.h"
#include "graph/layers.h"
#include "graph/ops.h"

enum { MAX_LEAVES = 8 };

typedef struct {
    Graph *graph;
    Random random;
    Value leaves[MAX_LEAVES];
    void *data[MAX_LEAVES];
    bool learned[MAX_LEAVES];
    int leaf_count;
} Trial;

int64_t pick(Trial *trial, int64_t min, int64_t max);
int64_t awkward_size(Trial *trial, int64_t max); // often 1, a prime, or one off a vector's width
Type awkward_type(Trial *trial, int rank);

Value floats(Trial *trial, Type shape, double min, double max);       // its gradient is checked
Value fixed_floats(Trial *trial, Type shape, double min, double max); // its gradient is not
Value integers(Trial *trial, Type shape, int64_t min, int64_t max);

typedef Value (*Builder)(Trial *trial);
void check_op(void **state); // *state points to a Builder
#define OP_TEST(builder)                                                                                               \
    {                                                                                                                  \
#builder, check_op, NULL, NULL, &(Builder) { builder }                                                         \
    }
