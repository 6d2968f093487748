// Checks a device against numbers recorded from PyTorch, which are built into the program.
#pragma once

#include "graph/device.h"

typedef struct {
    double logits, loss; // the largest differences
    double gradients;    // the largest, over the parameters, of the error's norm over the gradient's
} GoldenErrors;

static const double GOLDEN_TOLERANCE = 1e-4;

// A small model's forward and backward pass, in f32 whatever the device's own precision. Every chip takes part, and the
// gradients are their mean.
bool measure_golden_errors(Device *device, GoldenErrors *errors);
