// Writes checkpoints. A step exists once its metadata does, and that file is written last.
#pragma once

#include "checkpoint/optimizer_state.h"

#define NOT_FINITE "is no longer finite, so nothing was saved" // ends the error of such a save

// The state of a run after one step. It borrows the optimizer, with its model, and the tokenizer.
typedef struct {
    const Optimizer *optimizer;
    const Tokenizer *tokenizer;
    int64_t step;
    json_t *meta;
    Ints data_state; // the position in the data, from the run's RowSource
    void **copies;   // of the variables; if NULL, they are read from the device as they are written
} Snapshot;

// `notes` has more members for the metadata, among them a LoRA run's "base".
Snapshot snapshot_new(const Optimizer *optimizer, const Tokenizer *tokenizer, const Ints *data_state, int64_t step,
                      const json_t *notes);
void snapshot_free(Snapshot *snapshot);
int64_t snapshot_bytes(const Snapshot *snapshot);
// Copies the weights and moments to the host's memory, so that another thread can save them while training goes on.
bool snapshot_copy(Snapshot *snapshot);

// Nothing in the folder changes until every new file is on disk. Then the steps in `replaced` go, and the new one
// appears. Weights that are not finite are refused. Every host must call this or snapshot_copy; only the first writes.
bool checkpoint_save(const char *folder, const Snapshot *snapshot, const Ints *replaced);
bool checkpoint_remove(const char *folder, int64_t step);
