// Preference pairs, for DPO: for one prompt, a reply that was chosen and one that was rejected.
#pragma once

#include "data/chats.h"

// Pair i is chosen.chats.items[i] with rejected.chats.items[i]. In each, only the last reply is trained on. Start from
// {0}, and set the `pool` and the `reading` of `chosen`. Its `cut` and `skipped` count for both: `skipped` in pairs.
typedef struct {
    Chats chosen, rejected;
} Pairs;

// A pair is skipped unless both of its replies begin within a row.
bool pairs_read(Pairs *pairs, const Strings *files, const Tokenizer *tokenizer, int64_t row_length);
void pairs_free(Pairs *pairs);

// As for Chats. `max_tokens` counts both conversations of a pair.
void pairs_draw_hold_out(Pairs *pairs, uint64_t seed, int64_t max_tokens, Pairs *held_out);
void pairs_drop_overlap(Pairs *training, Pairs *held_out, Purpose purpose); // which may have only `chosen`
