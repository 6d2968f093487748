// Transformers' generation_config.json, in which a model's makers say how to generate with it.
#pragma once

#include "engine/job.h"
#include "formats/json.h"

// Overwrites the members of `sampling` that `config` sets. `config` may be NULL.
bool read_sampling_defaults(const json_t *config, Sampling *sampling);

// Prints one note that names the settings which would change Transformers' results, and which the engine lacks.
void note_unsupported_settings(const json_t *config);

// For a model with no usable tokenizer, which would otherwise hold these. Returns the folder's generation_config.json,
// or an empty object, with config.json's eos_token_id if it has none of its own. NULL and an error if one is damaged.
json_t *generation_config_of_folder(const char *folder);
void append_end_tokens(const json_t *config, Ints *end_tokens);
