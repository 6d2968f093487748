// Rewrites text before it is split. Qwen's normalizer composes accents (Unicode's form NFC), and Gemma's replaces each
// space with "▁".
#pragma once

#include "formats/json.h"

typedef struct {
    enum { NORMALIZE_NFC, NORMALIZE_REPLACE, NORMALIZE_PREPEND } kind;
    const char *pattern; // what is replaced
    const char *content; // what replaces it, or what is put in front
} NormalizerStep;

typedef ARRAY(NormalizerStep) Normalizer; // its strings belong to the JSON that it was read from

bool normalizer_read(Normalizer *normalizer, const json_t *stage); // `stage` may be NULL

// Start from {0}, with `keeps_origins` if they are wanted.
typedef struct {
    Text text;
    bool keeps_origins;
    ARRAY(size_t) origins; // for each byte of `text`, and for its end: the offset in the text that was normalized
} Normalized;

bool normalize(const Normalizer *normalizer, Slice text, Normalized *out); // replaces what is in `out`
void normalized_free(Normalized *normalized);
