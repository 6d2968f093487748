// Makes a model from its Config.
#pragma once

#include "model/model.h"

// Its weights are zero until they are initialized or loaded. NULL and an error if it would not fit in memory.
Model *model_new(const Config *config, Device *device, ModelOptions options);

// Only its parameters' names and shapes, to count or to check a file against. It takes no memory, like a PyTorch model
// on the meta device. `device` may be NULL.
Model *model_outline(const Config *config, Device *device, ModelOptions options);
