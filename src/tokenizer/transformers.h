// Byte-level BPE tokenizers in Transformers' format: tokenizer.json, and the chat template beside it.
#pragma once

#include "formats/json.h"
#include "tokenizer/tokenizer.h"

#define TRANSFORMERS_TOKENIZER_FILE "tokenizer.json"

// Builds the tokenizer but does not finish it. A feature that we lack is refused by name.
bool read_transformers_tokenizer(const json_t *root, const char *folder, Tokenizer **tokenizer);
bool save_transformers_tokenizer(const Tokenizer *tokenizer, const json_t *settings, const char *folder);
