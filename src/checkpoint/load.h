// Brings a parameter from a file, or from memory, into the form that its model keeps.
#pragma once

#include "model/model.h"
#include "os/pool.h"

Pool *loading_pool(const Model *model); // threads, if there is anything to pack

// `set` holds the parameter's tensor, its packed form, or both, in shapes that are known to fit. A model that only
// infers leaves its tables and packed matrices in the set's files if the device can read them there.
bool load_parameter(Model *model, Parameter *parameter, const TensorSet *set, Pool *pool);

const StoredTensor *find_packed(const TensorSet *set, const Parameter *parameter); // NULL if absent
