// A batch: the rows of tokens that one optimizer step learns from.
#pragma once

#include "base/error.h"
#include "base/memory.h"

typedef struct {
    const int32_t *inputs;  // [rows, length]
    const int32_t *targets; // [rows, length]: the token after each input, or IGNORED
    // [rows]: the loss is the sum, over the targets, of their row's weight times their cross-entropy. If NULL, it is
    // the mean over the targets.
    const float *weights;
} Batch;

// A step's batch is cut into micro-batches, whose gradients are summed: gradient accumulation.
typedef struct {
    int64_t length;     // T: tokens in a row
    int64_t rows;       // in a step, over all devices
    int64_t micro_rows; // on each device, in one forward and backward pass; 0 to choose
    bool recompute;     // activation checkpointing: the backward pass computes each layer again, to save memory
} BatchShape;

// Sets the sizes in `shape`. If they don't divide, it is a usage error that names some that do.
bool check_batch_shape(int64_t step_tokens, int64_t length, int64_t micro_rows, int replicas, BatchShape *shape);

int64_t largest_divisor(int64_t n, int64_t max); // of n, up to `max`; at least 1
