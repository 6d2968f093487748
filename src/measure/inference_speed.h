// Measures the engine. A first round, which compiles and touches memory, is never counted.
#pragma once

#include "engine/engine.h"

typedef struct {
    const Model *model;
    EngineOptions options;
    int64_t prompt_tokens, new_tokens; // both are cut to the model's context
} Workload;

// In tokens per second: one prompt of random tokens, and then options.rows replies at once from an empty context.
bool measure_inference(Workload workload, double *prefill, double *decode);

// Greedy replies to the prompts, one at a time, with the workload's exit and without, by turns.
typedef struct {
    double speed, plain_speed; // of decoding, in tokens per second
    double exit_rate;          // the share of tokens that came from the exit
    double agreement;          // the share that the whole model would have chosen after the same tokens
    double identical;          // the share of replies that are the same from start to end
} ExitReport;
bool measure_exit(Workload workload, const Ints *prompts, size_t count, ExitReport *report);

// Greedy replies, of up to new_tokens, to `count` random prompts of 5 to prompt_tokens, all submitted at once.
typedef struct {
    double tokens_per_second; // of prompts and replies
    double padding;           // as a share of the tokens computed
    double excess_blocks;     // the worst share by which blocks in use, less one a row, exceeded the live tokens' need
    int64_t compilations, differing; // the second: replies that change when run alone, if that is checked
} BatchReport;
bool measure_batching(Workload workload, size_t count, bool checks, BatchReport *report);

Ints random_prompt(const Model *model, int64_t count, Random *random);
