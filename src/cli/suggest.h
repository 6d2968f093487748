// Finds what a mistyped word was meant to be.
#pragma once

#include "base/text.h"

// Start from {word}, and offer each candidate. `nearest` stays empty if none is near.
typedef struct {
    Slice word, nearest;
    size_t distance;
} Suggestion;
void suggest(Suggestion *suggestion, Slice candidate);
