// A model's settings and tensor names as llama.cpp spells them, and the parts of a GgufFormat that families share.
#pragma once

#include "model/config.h"

// The keys that describe the model, without the architecture's name that each gets in front. NULL and an error if
// llama.cpp would not compute what we do.
json_t *config_to_gguf(const Config *config);
char *gguf_tensor_name(const Config *config, const char *our_name); // the caller frees it

// Llama 3's RoPE scaling is not a key but a tensor, "rope_freqs", of what each frequency is divided by.
bool gguf_needs_rope_divisors(const Config *config);
void gguf_rope_divisors(const Config *config, float *divisors); // [D / 2]

// ---- For a GgufFormat's write_keys ----

void set_integer_key(json_t *keys, const char *name, int64_t value);
void set_real_key(json_t *keys, const char *name, double value);
bool write_llama_keys(const Config *config, json_t *keys); // for grouped-query attention, RMS norm and RoPE
