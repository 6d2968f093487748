// The engine's programs: the graphs that a device runs to serve a model. There are three families.
//
//     prefill  Runs the model on tokens that are already known, such as prompts, only to put their keys and values in
//              the KV cache. It takes many tokens at once, and needs no logits.
//     score    Prefill that also says how likely the model finds each next token, for evaluation.
//     decode   Generates. It runs the model on each sequence's last token, samples the next, and repeats for up to S
//              steps before it returns to the host. Two more programs get several tokens from one pass, by checking
//              drafts (verify.h).
//
// A launch is one run of a program. Every chip gets its own feed (engine/feed.h), and every fetch holds the rows of all
// chips, end to end. For each chip's N rows:
//
//     prefill  fetches nothing, or if asked each target's Logprobs
//     score    fetches f32 [N, 2]: each target's log-probability, and 1 if it was the likeliest token
//     decode   fetches i32 [N] for each step, as decoded.h describes; then, if general, each step's Logprobs
#pragma once

#include "engine/feed.h"
#include "engine/programs/decoded.h"
#include "engine/token_tables.h"

// What decode does with the early exit, a prediction from the first half of the layers (model/exit.h).
typedef enum {
    EXIT_NEVER,
    EXIT_CONFIDENT, // where the exit is confident, its prediction is used: early_exit.h
    EXIT_LOSSLESS,  // its prediction is only a draft, which the whole model verifies: speculative.h
} ExitMode;

// The layout says which program, and its shape. Only a general program reads `tables`.
Graph *engine_graph(const Model *model, const KvCache *cache, const TokenTables *tables, const Layout *layout,
                    ExitMode exit);
