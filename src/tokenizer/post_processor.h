// The last stage of encoding a raw prompt: the tokens that go around it. Llama 3 and Gemma put their BOS in front.
#pragma once

#include "formats/json.h"

typedef struct {
    Ints before, after;
} PostProcessor;

// Start from {0}. `stage` may be NULL.
bool post_processor_read(PostProcessor *post_processor, const json_t *stage, int32_t token_count);
void post_processor_free(PostProcessor *post_processor);
