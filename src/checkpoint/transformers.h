// Models in Transformers' format: config.json, and the tensors' names.
#pragma once

#include "formats/tensors.h"
#include "model/config.h"

#define TRANSFORMERS_CONFIG_FILE "config.json"
#define COMPILED_PREFIX "_orig_mod." // which torch.compile puts before every tensor's name

// An architecture, or a setting that would change the arithmetic, is refused by name if we lack it.
bool config_from_transformers(const json_t *object, Config *config);
json_t *config_to_transformers(const Config *config); // NULL and an error if Transformers has no such architecture

// Maps every shard in the folder, under our names for the tensors.
bool read_transformers_weights(const char *folder, const Config *config, TensorSet *set);
// The caller frees each.
char *transformers_tensor_name(const Config *config, const char *ours);
char *our_tensor_name(const Config *config, const char *theirs);
