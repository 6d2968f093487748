// Byte-level BPE tokenizers in Transformers' format: tokenizer.json, and the settings in the files beside it.
#pragma once

#include "formats/json.h"
#include "tokenizer/transformers_settings.h"

#define TRANSFORMERS_TOKENIZER_FILE "tokenizer.json"

// `root` is the tokenizer.json in `folder`. Fills a new tokenizer, but does not finish it. A feature that we lack is
// refused by name.
bool read_transformers_tokenizer(const json_t *root, const char *folder, Tokenizer *tokenizer);

json_t *tokenizer_to_transformers(const Tokenizer *tokenizer); // the contents of a tokenizer.json
