// What training minimizes: the cross-entropy of the next token, and for a model with an early exit two more terms.
#pragma once

#include "model/pass.h"

typedef struct {
    Value loss; // the sum over the tokens of weight * cross-entropy, from the whole model. This is what is reported
    Value minimized; // the same, plus what trains an early exit if the model has one
    Value each;      // every target's cross-entropy
} Objective;

// K tokens to predict. Each value has K numbers.
typedef struct {
    Value ids;     // -1 adds nothing to the loss
    Value weights; // f32
    Value sources; // i32 [K]: which of the pass's N tokens predicts each; NULL if K is N, and they are in order
} Targets;

// [N, C] -> [K, C], so that the head is computed only where there is a target.
Value at_targets(Value hidden, Targets targets);

Objective pass_objective(const Pass *pass, Targets targets); // runs the forward pass
