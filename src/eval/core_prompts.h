// Turns the items of a CORE task into tokens to score, with upstream's order, shots and spans.
#pragma once

#include "eval/core_bundle.h"
#include "formats/json.h"
#include "tokenizer/tokenizer.h"

// The task's records, checked, shuffled, and cut to `most` if that is above 0.
json_t *core_items_read(const CoreTask *task, int64_t max);

typedef struct {
    Ints tokens;
    size_t first; // of the scored span; from 1 up to the count, which makes it empty
} CorePrompt;

// One prompt for each option; a language modeling item has one.
typedef struct {
    ARRAY(CorePrompt) options;
    size_t gold;
} CoreQuestion;

// Prompts lose their beginnings where they have more than `context` tokens. Free `question` even if this fails.
bool core_question(const CoreTask *task, const json_t *items, size_t index, const Tokenizer *tokenizer, size_t context,
                   CoreQuestion *question);
void core_question_free(CoreQuestion *question);
