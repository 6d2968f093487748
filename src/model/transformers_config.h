// The keys of Transformers' config.json that most families share. An architecture's read_config and write_config call
// these, and then see to their own keys.
#pragma once

#include "model/config.h"

// What a family calls each size and constant.
typedef struct {
    const char *layers, *width, *heads, *context, *mlp_width;
    const char *kv_heads, *head_dim; // NULL if it has no such key
    const char *norm_epsilon;
} ConfigNames;
extern const ConfigNames LLAMA_STYLE_NAMES; // which nearly every family since Llama has

typedef struct {
    const ConfigNames *names;
    const char *activation_key;
    const char *activation;       // the family's, which is the only one that we have for it
    const char *activation_alias; // another name for the same function; may be NULL
    // What the family's class in Transformers takes for a missing key: its sizes and constants.
    // Where a size is 0 here or null there, mlp_width is 4 times the width, kv_heads equals heads,
    // head_dim is the width over the heads, and any other is an error.
    Config defaults;
    bool has_windows;   // so its read_config and write_config go on to transformers_windows.h
    bool has_own_ropes; // so its read_config goes on to transformers_rope.h
} ConfigSchema;

bool read_common_config(const json_t *config_json, const ConfigSchema *schema, Config *config);
// Fails for a model with a window that the family's keys cannot express.
bool write_common_config(const Config *config, const ConfigSchema *schema, json_t *config_json);
