// A tokenizer and its chat template as the metadata of a GGUF file.
#pragma once

#include "checkpoint/export.h"

// `pre_tokenizer` is as in GgufOptions.
bool add_gguf_tokenizer(Export job, const char *pre_tokenizer, json_t *metadata);
