// Brings a parameter from a file, or from memory, to the device, in the form that its model keeps.
#pragma once

#include "model/model.h"
#include "os/pool.h"

Pool *loading_pool(const Model *model); // with threads only if there is anything to quantize

// `set` holds the parameter's tensor, its packed form, or both, in shapes that are known to fit. A model for inference
// leaves its tables and packed matrices in the set's mapped files, if the device can read them there.
bool load_parameter(Model *model, Parameter *parameter, const TensorSet *set, Pool *pool);
bool load_unpacked(Model *model, Parameter *parameter, const TensorSet *set); // only its `variable`

const StoredTensor *find_packed(const TensorSet *set, const Parameter *parameter); // NULL if absent
// NULL and an error unless the tensor has that shape. A table may lack rows of padding, down to `min_rows`.
const StoredTensor *find_shaped(const TensorSet *set, const char *name, Type shape, int64_t min_rows);
