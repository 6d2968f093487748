// AdamW, on one tensor.
#pragma once

#include "graph/graph.h"

typedef struct {
    double beta1, beta2, weight_decay, epsilon;
} AdamConstants;

// Each is an f32 scalar.
typedef struct {
    Value lr;
    Value correction1, correction2; // 1 - beta ** step
} AdamSettings;

// Each is f32, in the shape of the weights.
typedef struct {
    Value weights;
    Value mean, mean_square; // running averages of the gradient and of its square
} AdamState;

AdamState adamw_update(AdamState state, Value gradient, AdamConstants constants, AdamSettings settings);
