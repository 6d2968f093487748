// Cuts text into pieces by one regular expression. Usually each match is a piece, and so is any text between two.
#pragma once

#include "base/text.h"

// GPT-4's pattern, except that it takes digits two at a time.
extern const char NANOCHAT_SPLIT_PATTERN[];

typedef struct Splitter Splitter;

Splitter *splitter_new(const char *pattern); // in the syntax of Rust's regex crate, as tiktoken takes it
void splitter_free(Splitter *splitter);

typedef bool (*PieceVisitor)(void *context, Slice piece); // false, with an error, stops the splitting

// What becomes of a match. Splitting "a--b" by "-" gives:
typedef enum {
    SPLIT_ISOLATED,             // a - - b
    SPLIT_REMOVED,              // a b
    SPLIT_MERGED_WITH_PREVIOUS, // a- - b
    SPLIT_MERGED_WITH_NEXT,     // a - -b
    SPLIT_CONTIGUOUS,           // a -- b
} SplitBehavior;

typedef struct {
    SplitBehavior behavior;
    bool invert; // the text between matches is treated as matches are, and the other way round
} SplitRule;

// Both visit each piece in order. The text must be UTF-8. Threads may share a splitter.
bool splitter_run(const Splitter *splitter, Slice text, PieceVisitor visit, void *context); // isolating each match
bool splitter_run_by(const Splitter *splitter, SplitRule rule, Slice text, PieceVisitor visit, void *context);
