// A checkpoint's weights as the state_dict of a PyTorch model.
#pragma once

#include "checkpoint/export.h"

// Start from {0}.
typedef struct {
    ARRAY(TensorEntry) entries; // their data lies in the checkpoint's mapped files, or in `converted`
    Strings names;
    Arena converted;
} StateDict;

bool state_dict_collect(StateDict *state_dict, const Checkpoint *checkpoint, ExportFormat format);
void state_dict_free(StateDict *state_dict);
