// Whether this machine has the memory for a model. An accelerator refuses what it cannot hold, but the host's kernel
// would hand it out and kill the process later.
#pragma once

#include "model/model.h"

// For a model whose variables are declared but not yet written. The error gives both sizes. A device that computes in
// the host's memory also learns how much of it is free, for the cache and the programs that come later.
bool model_check_memory(const Model *model);
