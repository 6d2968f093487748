// A set of named tensors, like a state dict, that keeps mapped the files which they point into.
#pragma once

#include "formats/stored_tensor.h"

// Start from {0}. Several files may be added to one set.
typedef struct {
    ARRAY(StoredTensor) tensors;
    ARRAY(struct Mapping *) mappings;
    Arena arena;
} TensorSet;

// Maps a file for as long as the set lives. It adds no tensors: a format's reader finds them in `contents`.
bool tensors_map_file(TensorSet *set, const char *path, Slice *contents);
void tensors_free(TensorSet *set);
const StoredTensor *tensors_find(const TensorSet *set, const char *name); // NULL if absent

// Keeps the tensor's file mapped until `keeper` is freed too. False if it lies in none of the set's files.
bool tensors_share_file(const TensorSet *set, const StoredTensor *tensor, TensorSet *keeper);
