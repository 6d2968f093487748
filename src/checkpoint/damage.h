// Finds out whether a saved step's files are still what was written, and if not, which earlier step's are.
//
// The metadata's member "checksums" has a fingerprint of each whole file. Release 0.1.0 wrote none, so of its files
// only the structure can be checked.
#pragma once

#include "checkpoint/layout.h"

#define CHECKSUMS_KEY "checksums"

typedef enum {
    FOR_INFERENCE, // the metadata and the weights
    FOR_TRAINING,  // and the optimizer's state
    FOR_RESUMING,  // likewise, unless the run is finished and so has no use for it
} StepUse;

// `weights` is the path of a step's weights. Any other path passes. The error names the file and says what is wrong.
bool check_step(const char *weights, StepUse use);

// Goes back from `weights` to the newest step in its folder that passes, saying so. The caller frees that step's path.
// If none passes, it is NULL, and the error is about `weights`.
char *newest_whole_step(const char *weights, StepUse use);

int64_t step_of_weights(const char *weights); // -1 unless it is named model_<step>.safetensors
