// The architectures that this program has.
#pragma once

#include "model/architecture.h"

extern const Architecture NANOCHAT; // which base-train makes, and upstream's checkpoints hold

const Architecture *architecture_named(const char *name); // NULL and an error if there is none
// The same for a model_type of Transformers', which may name a multimodal model that has one of ours inside.
const Architecture *architecture_of_model_type(const char *model_type);
