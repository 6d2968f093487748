// What training minimizes: the cross-entropy of the next token, and for a model with an early exit two more terms.
#pragma once

#include "model/pass.h"

typedef struct {
    Value loss; // the sum over the tokens of weight * cross-entropy, from the whole model. This is what is reported
    Value minimized; // the same, plus what trains an early exit if the model has one
} Objective;

// Runs the forward pass. `targets` and `weights` have a number for each token.
Objective pass_objective(const Pass *pass, Value targets, Value weights);
