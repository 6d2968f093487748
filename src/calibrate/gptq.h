// Rounds one matrix to 4 bits so that its outputs change least, and not its weights. This is GPTQ (Frantar and others,
// 2022): columns are rounded one at a time, and those still to come make up for each one's error. It also makes up for
// the errors that earlier matrices have already put into its inputs.
#pragma once

#include "graph/device.h"
#include "os/pool.h"

// x is the matrix's input in the exact model, and x' in the model as rounded so far. Both sums are over the tokens.
typedef struct {
    int64_t outputs, inputs;
    const float *weights; // [outputs, inputs]
    const float *hessian; // [inputs, inputs]: the sum of x' x'ᵀ
    const float *drift;   // [inputs, inputs]: the sum of (x - x') x'ᵀ
} RoundingProblem;

// Fills `words`, which start as zeros, with a 4-bit packed matrix (graph/packed.h). The device is a `cpu`.
bool round_with_gptq(Device *device, Pool *pool, RoundingProblem problem, uint32_t *words);
