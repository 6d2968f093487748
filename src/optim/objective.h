// What training minimizes.
#pragma once

#include "model/pass.h"

typedef struct {
    Value loss;      // the sum of weight * loss, from the whole model: what is reported
    Value minimized; // the same, plus what trains an early exit if the model has one
} Objective;

Objective pass_objective(const Pass *pass, Value targets, Value weights); // each has a number for each token
