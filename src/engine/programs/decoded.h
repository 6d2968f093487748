// What a decode program gives back to the host, for N sequences and up to S steps.
#pragma once

#include "graph/ops.h"

enum {
    NO_TOKEN = -1,    // at each step after a sequence has stopped
    DISCARDED = -2,   // at each step that ran after a wrong draft of the early exit's
    EXITED = 1 << 30, // added to a token that came from the early exit, so that the host can count those
};

typedef struct {
    Value tokens;   // i32 [S, N]
    Value logprobs; // f32 [S, N, LOGPROBS_WORDS], as token_logprobs lays them out; only from a general program
} Decoded;

static inline Value mark_exited(Value exited, Value tokens) {
    return op_select(exited, op_offset(tokens, EXITED), tokens);
}
