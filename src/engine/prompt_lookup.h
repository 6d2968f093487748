// Prompt lookup, which drafts with no second model. If a reply's last few tokens have occurred before, in the prompt or
// in the reply, the draft is what followed them there. That is often right when a reply copies, edits or quotes.
//
// The longer the match, the likelier the draft. How much likelier depends on the text and the temperature, so each
// sequence keeps score. It does so whether or not its drafts are used, which lets it back off and resume for free.
#pragma once

#include "engine/options.h"

enum { MAX_DRAFTS = MAX_VERIFIED_STEPS - 1, LONGEST_MATCH = 16, MATCH_CLASSES = 7 };

// Start from {0}.
typedef struct {
    int32_t drafts[MAX_DRAFTS];
    int64_t match; // how many of the last tokens matched, up to LONGEST_MATCH. If 0, there are no drafts

    // For each class of lengths of match, the guesses at the next token and the right ones. Old ones count for less.
    double guesses[MATCH_CLASSES], hits[MATCH_CLASSES];
} PromptLookup;

void prompt_lookup_draft(PromptLookup *lookup, const Ints *tokens);
// How many of the first `count` drafts are expected to be accepted.
double prompt_lookup_expected(const PromptLookup *lookup, int64_t count);
// Compares the drafts with the tokens that really came next, and drops them.
void prompt_lookup_learn(PromptLookup *lookup, const int32_t *tokens, int64_t count);
