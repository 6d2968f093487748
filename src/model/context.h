// How long a sequence a loaded model will take. The KV cache always holds one whole context, and for a model that
// claims 128k tokens that is many gigabytes.
#pragma once

#include "model/model.h"

// Shortens the model's context as its options ask. Its weights must be declared, since the cache gets what they leave.
void limit_context(Model *model);
