// A checkpoint's weights as the state_dict of a PyTorch model.
#pragma once

#include "checkpoint/export.h"

// Start from {0}.
typedef struct {
    ARRAY(TensorEntry) entries; // their data lies in the checkpoint's mapped files, or in `converted`
    Strings names;
    Arena converted;
    // For Transformers: "bfloat16" or "float16" if the source's weights were so, or else NULL.
    const char *half_precision;
} StateDict;

bool state_dict_collect(StateDict *state_dict, const Checkpoint *checkpoint, ExportFormat format);
// DType has no f16. If this is true, the entries whose type says BF16 hold f16.
bool state_dict_is_f16(const StateDict *state_dict);
void state_dict_free(StateDict *state_dict);
