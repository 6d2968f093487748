// The keys of Transformers' config.json that most families share. An architecture's read_config and write_config call
// these, and then see to their own keys.
#pragma once

#include "model/config.h"

// What a family calls each setting. The last three sizes are optional, and NULL if it has no such key.
typedef struct {
    const char *layers, *width, *heads, *context;
    const char *mlp_width; // by default 4 times the width
    const char *kv_heads;  // by default as many as the heads
    const char *head_dim;  // by default the width over the heads
    const char *norm_epsilon, *activation;
    bool needs_mlp_width; // its default is a constant of Transformers', which we don't guess at
} ConfigNames;
extern const ConfigNames LLAMA_STYLE_NAMES; // which nearly every family since Llama has

typedef struct {
    const ConfigNames *names;
    const char *activation;       // the family's, which is the only one that we have for it
    const char *activation_alias; // another name for the same function; may be NULL
    // What Transformers takes when the key is missing.
    double default_norm_epsilon;
    bool ties_head_by_default;
} ConfigSchema;

bool read_common_config(const json_t *config_json, const ConfigSchema *schema, Config *config);
// Fails for a model with a sliding window, since these keys cannot express one.
bool write_common_config(const Config *config, const ConfigSchema *schema, json_t *config_json);

// The key's value, which stays as it is if the key is missing or null. Anything but a number is an error.
bool read_optional_number(const json_t *object, const char *key, double *value);
