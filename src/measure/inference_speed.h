// The engine's benchmarks, for `bench infer` and `bench batch`. Each warms up first, so that compiling is not timed.
#pragma once

#include "engine/engine.h"

typedef struct {
    const Model *model;
    EngineOptions options;
    int64_t prompt_tokens, new_tokens; // both are cut to the model's context
    int64_t filled_tokens;             // for measure_inference: how long each text is before its decoding is timed
} Workload;

// In tokens per second. Prefill is timed on one prompt of random tokens. Decoding is timed on options.rows replies at
// once on each chip, to prompts of one token or of filled_tokens.
bool measure_inference(Workload workload, double *prefill, double *decode);

// What the early exit gains and costs. Each prompt gets a greedy reply with the workload's exit, and then one with
// none.
typedef struct {
    double speed, plain_speed; // of decoding with the exit and without, in tokens per second
    double exit_rate;          // the share of tokens that came from the exit
    double agreement;          // the share of tokens that the whole model would have chosen after the same tokens
    double identical;          // the share of replies that are the same from start to end
} ExitReport;
bool measure_exit(Workload workload, const Ints *prompts, size_t count, ExitReport *report);

// How well continuous batching does on mixed lengths. `count` random prompts, of 5 to prompt_tokens, are submitted at
// once, and get greedy replies of 1 to new_tokens.
typedef struct {
    double tokens_per_second; // of prompts and replies
    double padding;           // as a share of the tokens computed
    // How much more cache was held than the tokens needed, as a share, at its worst. Each sequence is allowed one
    // partly filled block.
    double excess_blocks;
    int64_t compilations;
    int64_t differing; // replies that change when they are run alone; 0 unless it `checks`
} BatchReport;
bool measure_batching(Workload workload, size_t count, bool checks, BatchReport *report);

Ints random_prompt(const Model *model, int64_t count, Random *random); // no longer than the context
