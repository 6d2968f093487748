// "Did you mean...?": finds the word that a mistyped one was meant to be.
#pragma once

#include "base/text.h"

// Start from {.word}, and call `suggest` with each candidate.
typedef struct {
    Slice word;
    Slice nearest;   // its data stays NULL if no candidate is near enough; of equally near ones, the first
    size_t distance; // from `word` to `nearest`, in edits
} Suggestion;
void suggest(Suggestion *suggestion, Slice candidate);
