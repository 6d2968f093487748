// The loop over a decode program's steps. It is part of the graph, so the device does not wait for the host between
// tokens. In Python it would be:
//
//     step = 0
//     live = step < budgets
//     while live.any():
//         ...  # the caller's ops, between step_loop_begin and step_loop_end, give next_tokens and goes_on
//         step += 1
//         previous, tokens = tokens, next_tokens
//         live = goes_on & (step < budgets) & ~isin(tokens, stop_tokens)
//
// A sequence is live until it stops. Shapes are fixed, so after that its row is still computed, as padding.
#pragma once

#include "engine/programs/decoding.h"

typedef struct {
    // For the loop's body.
    Value step;   // a scalar i32
    Value tokens; // i32 [N]: this step's input
    Value live;   // bool [N]
    Pass pass;    // over `tokens`, with this step's positions and cache slots

    // For step_loop.c alone.
    Region *region;
    Value *state;
    CacheView cache;
    Value *carried;
    int carried_count;
} StepLoop;

// `carried` holds the caller's own loop variables. It is rewritten in place, as by while_begin in graph/graph.h: here
// to the body's view of them, by the caller to their new values, and by step_loop_end to their values after the loop.
void step_loop_begin(StepLoop *loop, const Decoding *decoding, Value *carried, int carried_count);
void step_loop_end(StepLoop *loop, const Decoding *decoding, Value next_tokens, Value goes_on); // i32 and bool [N]

// adjust_logits for this step, [N, V], with the tokens that the earlier steps sampled.
Value step_loop_adjust(const StepLoop *loop, const Decoding *decoding, Value logits);
