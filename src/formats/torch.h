// The zip archives that torch.save writes.
#pragma once

#include "formats/pickle.h"
#include "formats/tensors.h"

// Adds the tensors of a state dict. They point into `contents`. Those of nested containers get dotted names.
bool torch_read_tensors(Slice contents, TensorSet *set);
