// Turns the items of a CORE task into tokens to score. An item is one question, and its options are the answers or
// contexts to choose among. Each option gets a prompt:
//
//     BOS, the shots (other items with their right answers), the context, the delimiter, the answer
//
// Only the end of a prompt is scored. The order of items, the choice of shots and the scored tokens are all upstream's.
#pragma once

#include "eval/core_bundle.h"
#include "formats/json.h"
#include "tokenizer/tokenizer.h"

// An array of the task's items, checked and shuffled. If `max` is above 0, it has no more than that.
json_t *core_items_read(const CoreTask *task, int64_t max);

typedef struct {
    Ints tokens;
    size_t first; // tokens[first..] are scored. It is at least 1, and equals the count if none are
} CorePrompt;

typedef struct {
    ARRAY(CorePrompt) options; // a language modeling item has just one
    size_t gold;               // the index of the right option
} CoreQuestion;

// Builds the prompts for items[index]. One of more than `context` tokens loses its beginning. Start `question` from
// {0}, and free it even if this fails.
bool core_question(const CoreTask *task, const json_t *items, size_t index, const Tokenizer *tokenizer, size_t context,
                   CoreQuestion *question);
void core_question_free(CoreQuestion *question);
