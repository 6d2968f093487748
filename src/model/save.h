// Writes checkpoints. A step exists once its metadata does, and that file is written last.
#pragma once

#include "model/checkpoint.h"

typedef struct {
    const Optimizer *optimizer; // and its model
    const Tokenizer *tokenizer;
    const Ints *data_state;
    int64_t step;
    const json_t *notes; // more members for the metadata
} Snapshot;

// Nothing in the folder changes until every new file is on disk. Then the steps in `replaced` go, and the new one
// appears. Weights that are not finite are refused.
bool checkpoint_save(const char *folder, Snapshot snapshot, const Ints *replaced);
bool checkpoint_remove(const char *folder, int64_t step);
