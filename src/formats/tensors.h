// Reads the named tensors of a file, whichever format it is in.
#pragma once

#include "formats/tensor_set.h"

bool tensors_add_file(TensorSet *set, const char *path); // safetensors or torch.save, told apart by content
