// BPE tokenizers in Transformers' format: tokenizer.json, and the settings in the files beside it.
//
// A tokenizer keeps the *outline* of its tokenizer.json: everything but the bulk. The outline's vocabulary has only the
// added tokens, and its merges only the first, which shows how they are written. The rest is made again when needed.
#pragma once

#include "formats/json.h"
#include "tokenizer/transformers_settings.h"

#define TRANSFORMERS_TOKENIZER_FILE "tokenizer.json"
#define VOCAB_FILE "vocab.json"
#define MERGES_FILE "merges.txt"
#define SENTENCEPIECE_FILE "tokenizer.model"

// These two fill a new tokenizer that has its settings, but don't finish it. A feature that we lack is refused by name.
bool read_transformers_tokenizer(json_t *root, Tokenizer *tokenizer);
// Adds no merges. `names` [count] is the vocabulary by id, with NULL for an id that is not in it.
bool read_transformers_outline(json_t *outline, const char *const *names, size_t count, Tokenizer *tokenizer);

// The tokenizer.json that a folder's vocab.json and merges.txt amount to. NULL and an error if they can't be used.
json_t *read_vocab_and_merges(const char *folder, json_t *vocab, const Tokenizer *tokenizer);

// The contents of a tokenizer.json: the one that it came from, if it came from one.
json_t *tokenizer_to_transformers(const Tokenizer *tokenizer);
json_t *vocabulary_names(const Tokenizer *tokenizer); // a list of them, as read_transformers_outline takes them
