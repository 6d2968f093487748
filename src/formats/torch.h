// The zip archives that torch.save writes.
#pragma once

#include "formats/pickle.h"
#include "formats/tensor_set.h"

// Adds the tensors of a state dict. They point into `contents`. Those of nested dicts get dotted names, and an integer
// counts as a scalar.
bool torch_read_tensors(Slice contents, TensorSet *set);

// As a state dict; or, for one entry with no name, as a lone tensor. The file appears only once it is whole.
bool torch_save(const char *path, const TensorEntry *entries, size_t count);
