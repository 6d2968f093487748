// The first stage of encoding. It cuts text into pieces, roughly words, and no token spans two pieces.
#pragma once

#include "os/file.h"
#include "tokenizer/splitter.h"

// Start from {0}, add the patterns, then compile.
typedef struct {
    Strings patterns;            // regular expressions. Each splits further the pieces that the one before made
    ARRAY(Splitter *) splitters; // the same, compiled
} PreTokenizer;

bool pre_tokenizer_compile(PreTokenizer *pre_tokenizer);
void pre_tokenizer_free(PreTokenizer *pre_tokenizer);

// Visits each piece in order. Together they are the whole text, which must be UTF-8.
bool pre_tokenizer_run(const PreTokenizer *pre_tokenizer, Slice text, PieceVisitor visit, void *context);
