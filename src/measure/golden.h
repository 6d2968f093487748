// Checks a device against numbers recorded from PyTorch, which are built into the program.
#pragma once

#include "graph/device.h"

typedef struct {
    double logits, loss; // the largest differences
    double gradients;    // the largest, over the parameters, of the error's norm over the gradient's
} GoldenErrors;

// The most that a healthy device may be off by: 1e-4, and what the documented errors of its f32 functions can add.
GoldenErrors golden_limits(const Device *device);
bool golden_is_within(GoldenErrors errors, GoldenErrors limits);

// A small model's forward and backward pass, in f32 whatever the device's own precision. Every chip takes part, and the
// gradients are their mean.
bool measure_golden_errors(Device *device, GoldenErrors *errors);
