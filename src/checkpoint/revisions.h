// Upstream changed nanochat's constants over time, and its checkpoints don't record them. A revision is the set of
// constants that its code had from a certain date.
#pragma once

#include "formats/tensors.h"
#include "model/config.h"

// The sizes that upstream does record.
typedef struct {
    int64_t vocab_size, layers, width, heads, kv_heads, context;
    const char *window_pattern;
} Sizes;

bool config_of_current_revision(Sizes sizes, Config *config);
// Tells the revision from the tensors. Some have the same ones, so `revision`, if not NULL, names it.
bool config_of_upstream(const json_t *model_config, const TensorSet *tensors, const char *revision, Config *config);

// Upstream's model_config, or NULL and an error if no revision has these constants. `older` gets the revision's name,
// or NULL if it is the current one.
json_t *config_to_upstream(const Config *config, const char **older);
