// What the ways of decoding share as they build a graph, for N rows and up to S steps.
#pragma once

#include "engine/programs/programs.h"
#include "model/pass.h"

typedef struct {
    const Model *model;
    Feed feed;
    Value *pools; // the cache's latest values
    int pool_count;
} Decoding;

// Read these where they are used. Outside a loop, each slice of the feed would be one more kernel.
Value decoding_budgets(const Decoding *decoding);    // i32 [N]
Value decoding_sampling(const Decoding *decoding);   // f32 [N, 3]
Value decoding_keys(const Decoding *decoding);       // i32 [S, N, 2]
Value decoding_confidence(const Decoding *decoding); // a scalar f32

// Where the rows are.
typedef struct {
    Value step;             // a scalar i32
    Value tokens, previous; // i32 [N]
    Value live;             // bool [N]
} Cursor;

// A loop over steps, which carries the cursor, the pools, and `own` values. It ends when no row is live.
typedef struct {
    Region *region;
    Value *state;
    Value *own;
    int own_count;
    Cursor cursor;
    CacheView cache;
    Pass pass; // of this step's tokens
} StepLoop;
// Both ends of it rewrite `own`, as the graph's control flow does.
void steps_begin(StepLoop *loop, const Decoding *decoding, Value *own, int own_count);
// A row that is not in `goes_on` stops, as does one that has a stop token or is out of budget.
void steps_end(StepLoop *loop, const Decoding *decoding, Value tokens, Value goes_on);

// [R, V], [R, 3] and [R, 2] -> [R]
Value sample_rows(const Decoding *decoding, Value logits, Value sampling, Value keys);
Value sample_step(const Decoding *decoding, Value logits, Value step); // [N, V] -> [N]
Value of_step(Value by_step, Value step);                              // [S, ...] -> [...]
Value with_step(Value by_step, Value step, Value part);

typedef struct {
    Value tokens, logprobs; // i32 [S, N] and f32 [S, N, LOGPROBS_WORDS]
} Decoded;
Value logprobs_of(const Decoding *decoding, Value logits, Value tokens); // [R, LOGPROBS_WORDS]
Decoded nothing_decoded(const Decoding *decoding);
