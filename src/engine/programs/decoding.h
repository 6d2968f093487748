// A decode program while its graph is being built: its inputs, and sampling with them. Every way of decoding uses this.
//
// Shapes: N sequences, up to S steps, and V in the vocabulary. R rows are R / N positions of each sequence in turn.
#pragma once

#include "engine/feed.h"
#include "engine/programs/decoded.h"
#include "engine/programs/sampler.h"
#include "engine/token_tables.h"

typedef struct {
    const Model *model;
    Feed feed;
    Value *pools; // the KV cache, a pool for each layer. Whatever writes to a pool puts its new value here
    int pool_count;
    Value tables[TOKEN_TABLES]; // each [N, V]; only in a general program
} Decoding;

static inline Graph *decoding_graph(const Decoding *decoding) { return decoding->feed.words->graph; }
static inline int64_t decoding_rows(const Decoding *decoding) { return decoding->feed.layout->size; }   // N
static inline int64_t decoding_steps(const Decoding *decoding) { return decoding->feed.layout->steps; } // S
static inline bool decoding_is_general(const Decoding *decoding) { return is_general(decoding->feed.layout->kind); }

// Each call slices the feed anew. Call them where the value is used, so that the slice fuses into its user: made once
// outside a loop, it would be a kernel of its own.
Value decoding_row_field(const Decoding *decoding, Field field); // i32 [N]
Value decoding_keys(const Decoding *decoding);                   // i32 [S, N, KEY_WORDS]

// Around ops that change `value` only if some row needs it. A processor skips them otherwise. An accelerator always
// runs them, since a branch would cost it more.
Region *optional_work_begin(const Decoding *decoding, Value is_needed, Value *value);
void optional_work_end(Region *branch, Value *value);

// As pass_logits, but those that no row's sampling can choose may be rough.
Value decoding_logits(const Decoding *decoding, const Pass *pass, Value hidden);

// With each sequence's own settings. logits [R, V] and keys [R, KEY_WORDS] -> tokens, i32 [R]
Value decoding_sample(const Decoding *decoding, Value logits, Value keys);
// With each sequence's key for that step. [N, V] -> i32 [N]
Value decoding_sample_step(const Decoding *decoding, Value logits, Value step);
Value decoding_logprobs(const Decoding *decoding, Value logits,
                        Value tokens); // f32 [R, LOGPROBS_WORDS], if any row wants

Decoded decoding_empty_result(const Decoding *decoding); // NO_TOKEN at every step

// For a tensor whose first axis is the step. `step` is a scalar i32.
Value at_step(Value by_step, Value step);               // by_step[step]
Value with_step(Value by_step, Value step, Value part); // by_step, after by_step[step] = part
