// Learns BPE merges. The pair of neighbouring tokens that occurs most often becomes a new token, and so on until the
// vocabulary is full. On a tie, the pair with the smallest ids goes first.
#pragma once

#include "tokenizer/tokenizer.h"

// The distinct pieces of a corpus, and how often each occurs.
typedef struct {
    StringTable pieces;
    ARRAY(int64_t) occurrences;
} PieceCounts;

// The tokenizer holds the 256 bytes, in order. This adds tokens until it has `token_count`, or no pair is left.
bool learn_merges(const PieceCounts *counts, int32_t token_count, Tokenizer *tokenizer);
