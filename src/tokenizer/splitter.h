// Cuts text into pieces by one regular expression. Each match is a piece, and so is any text between two matches.
#pragma once

#include "base/text.h"

// GPT-4's pattern, except that it takes digits two at a time.
extern const char NANOCHAT_SPLIT_PATTERN[];

typedef struct Splitter Splitter;

Splitter *splitter_new(const char *pattern); // in the syntax of Rust's regex crate, as tiktoken takes it
void splitter_free(Splitter *splitter);

typedef bool (*PieceVisitor)(void *context, Slice piece); // false, with an error, stops the splitting

// Visits each piece in order. Together they are the whole text, which must be UTF-8. Threads may share a splitter.
bool splitter_run(const Splitter *splitter, Slice text, PieceVisitor visit, void *context);
