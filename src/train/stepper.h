// One optimizer step: micro-batches that sum their gradients on the device, then an update.
// Only tokens and settings go in, and only the loss comes out.
#pragma once

#include "model/optimizer.h"

typedef struct {
    int64_t length;     // T
    int64_t rows;       // in a step
    int64_t micro_rows; // in one forward and backward pass
} BatchShape;

// `micro_rows` is 0 to choose it. Sizes that don't divide are a usage error that names some that do.
bool choose_batch_shape(int64_t step_tokens, int64_t length, int64_t micro_rows, BatchShape *shape);

typedef struct Stepper Stepper;

Stepper *stepper_new(Optimizer *optimizer, BatchShape shape);
void stepper_free(Stepper *stepper);

// inputs and targets are [rows, length]. The loss is the mean over all of the step's targets.
bool stepper_step(Stepper *stepper, const int32_t *inputs, const int32_t *targets, StepSettings settings, float *loss);
