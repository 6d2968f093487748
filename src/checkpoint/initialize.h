// Gives a new model its random starting weights, as each parameter's Init describes them.
#pragma once

#include "model/model.h"

bool model_initialize(Model *model, uint64_t seed);
