// Direct preference optimization (DPO; Rafailov et al., 2023), with TRL's sigmoid loss. For a pair of replies to one
// prompt, with p the model's probability of a whole reply and r the starting model's:
//
//     margin = (log p(chosen) - log r(chosen)) - (log p(rejected) - log r(rejected))
//     loss   = -log sigmoid(beta * margin)
#pragma once

#include "optim/objective.h"

// There are B rows, each with K targets and P pairs.
typedef struct {
    Value owners;            // i32 [B, K]: the pair that each target belongs to
    Value signs;             // f32 [B, K]: 1 in the chosen reply, and -1 in the rejected one
    Value weights;           // f32 [B, P]: of each pair's loss
    Value reference_margins; // f32 [B, P]: log r(chosen) - log r(rejected)
    Value beta;              // a scalar
} PairInputs;

Objective preference_objective(const Pass *pass, Targets targets, PairInputs pairs);
