// Our own file for a tokenizer, which every checkpoint has beside it. docs/formats.md describes it.
#pragma once

#include "tokenizer/tokenizer.h"

bool read_our_tokenizer(const json_t *root, Tokenizer *tokenizer); // fills a new tokenizer, but does not finish it
json_t *our_tokenizer_json(const Tokenizer *tokenizer);
