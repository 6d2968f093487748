// RoPE's keys in config.json. Transformers 4 has rope_theta at the top and the rest under rope_scaling, and version 5
// has all under rope_parameters. We read both, and write version 4's spelling, which version 5 reads too.
#pragma once

#include "model/config.h"

// Sets rope_base and rope_scaling, which stay as they are where config.json is silent.
bool read_rope(const json_t *config_json, Config *config);
void write_rope(const Config *config, json_t *config_json);

// The same from one object of parameters, which may be NULL, for a family that has several.
bool read_rope_parameters(const json_t *parameters, int64_t context, double *base, RopeScaling *scaling);
