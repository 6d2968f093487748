// Whether this machine has the memory for a model.
#pragma once

#include "model/model.h"

// For a model whose variables are declared but not yet written. The error gives both sizes. It also holds a
// device that uses this memory to the part that is free, for the cache and the programs that come later.
bool model_check_memory(const Model *model);
