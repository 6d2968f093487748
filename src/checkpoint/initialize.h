// Gives a new model its random starting weights, as each parameter's Init describes them.
#pragma once

#include "model/model.h"

bool model_initialize(Model *model, uint64_t seed);
bool model_initialize_adapter(Model *model, uint64_t seed); // its LoRA adapter alone, if it has one
