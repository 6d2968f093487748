// The engine's programs. Each takes one feed for each chip, and every fetch holds all the chips' rows, end to end.
#pragma once

#include "engine/feed.h"

typedef enum {
    EXIT_NEVER,
    EXIT_CONFIDENT, // a confident exit's prediction stands
    EXIT_LOSSLESS,  // it is a draft, which the whole model then checks
} ExitMode;

enum { EXITED = 1 << 30 }; // added to a token that came from the exit

// Prefill fetches nothing. Score fetches f32 [N, 2]: each target's log-probability, and 1 if it was the likeliest.
// Decode fetches each step's tokens, i32 [N], with -1 for a row that has stopped; then each step's Logprobs, if it has
// them.
Graph *engine_graph(const Model *model, const KvCache *cache, const Layout *layout, ExitMode exit);
