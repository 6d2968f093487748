// The stage of encoding that cuts text into pieces, roughly words. No token spans two pieces.
#pragma once

#include "formats/json.h"
#include "tokenizer/splitter.h"

// Start from {0}, add the patterns, then compile.
typedef struct {
    Strings patterns;            // regular expressions. Each splits further the pieces that the one before made
    ARRAY(SplitRule) rules;      // one for each pattern
    ARRAY(Splitter *) splitters; // the same, compiled
} PreTokenizer;

void pre_tokenizer_add(PreTokenizer *pre_tokenizer, const char *pattern, SplitRule rule);
// Adds the patterns of a tokenizer.json's "pre_tokenizer", which may be NULL. Sets `is_byte_level` if it has ByteLevel.
bool pre_tokenizer_read(PreTokenizer *pre_tokenizer, const json_t *stage, bool *is_byte_level);
bool pre_tokenizer_compile(PreTokenizer *pre_tokenizer);
void pre_tokenizer_free(PreTokenizer *pre_tokenizer);

// Visits each piece in order. The text must be UTF-8.
bool pre_tokenizer_run(const PreTokenizer *pre_tokenizer, Slice text, PieceVisitor visit, void *context);
