// Checks that a device computes correctly. It runs a tiny model forward and backward, and compares the results with
// "golden" ones: numbers recorded from PyTorch, which are built into the program.
#pragma once

#include "graph/device.h"

typedef struct {
    double logits;    // the largest absolute difference
    double loss;      // the absolute difference
    double gradients; // norm(actual - expected) / norm(expected), for the parameter where that is largest
} GoldenErrors;

// In f32, whatever the device's own precision. Every chip takes part, and the gradients are their mean.
bool measure_golden_errors(Device *device, GoldenErrors *errors);

// The most that a healthy device may be off by: 1e-4, plus what the documented errors of its f32 functions can add.
GoldenErrors golden_limits(const Device *device);
bool golden_is_within(GoldenErrors errors, GoldenErrors limits);
