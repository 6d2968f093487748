// The safetensors format: a JSON header, then the tensors' bytes.
#pragma once

#include "formats/tensor_set.h"
#include "os/file.h"

bool safetensors_read(Slice contents, TensorSet *set); // the tensors point into `contents`

// The caller then writes each tensor's bytes, in the same order.
void safetensors_write_header(NewFile *file, const TensorEntry *entries, size_t count);
