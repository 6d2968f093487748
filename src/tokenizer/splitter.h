// Cuts text into the pieces within which byte pairs may merge.
#pragma once

#include "base/text.h"

extern const char NANOCHAT_SPLIT_PATTERN[];

typedef struct Splitter Splitter;

Splitter *splitter_new(const char *pattern); // in the syntax of Rust's regex crate, as tiktoken takes it
void splitter_free(Splitter *splitter);

// Visits each piece in order; together they are the whole text, which must be UTF-8. Threads may share a splitter.
bool splitter_run(const Splitter *splitter, Slice text, void (*visit)(void *context, Slice piece), void *context);
