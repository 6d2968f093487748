// What drafting costs, so that the engine drafts only where it pays. The unit is one step of plain decoding, for the
// same sequences.
//
// These are estimates from the model's sizes, and never timings. So every host of a pod decides alike, and a run
// repeats exactly. They err on the high side, since a slower reply is worse than a gain that was missed.
#pragma once

#include "model/model.h"

// The sequences of one launch, on the busiest chip.
typedef struct {
    int64_t rows;
    int64_t length; // of the longest, in tokens
} BatchSize;

double verify_cost(const Model *model, BatchSize batch, int64_t steps); // of `steps` positions in one pass

// Of a launch that drafts with the early exit, and has room for `steps`, of which `steps_run` ran.
double speculate_cost(const Model *model, BatchSize batch, int64_t steps, int64_t steps_run);
