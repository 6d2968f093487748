// The runner is the engine's hold on the device: the KV cache's memory, and the compiled programs that share it.
//
// A launch is one run of a program. It goes in three parts: launch_begin, filling each chip's launch_feed, and
// launch_run. A program is compiled the first time that its shape is asked for, and then kept.
//
// Shapes: N rows on each chip, and up to S steps, as in feed.h.
#pragma once

#include "engine/buckets.h"

// What a score launch finds for one target token.
typedef struct {
    float logprob;
    float is_argmax; // 1 if it was the likeliest token, and otherwise 0
} TokenScore;

// A program, with the host's buffers for its inputs and outputs. Every launch of that shape reuses them.
typedef struct {
    Layout layout;
    Program *program;
    int32_t *feeds; // [chips, layout_words]
    // Each output is NULL unless this kind of launch gives it.
    int32_t *tokens;    // [S, chips, N]
    Logprobs *logprobs; // [S, chips, N]
    TokenScore *scores; // [chips, N]
} Launch;

typedef struct {
    const Model *model;
    EngineOptions options; // with rows and steps chosen
    DecodingRules rules;
    int64_t blocks[LAYER_KINDS]; // the cache's size on each chip
    KvCache cache;
    Buckets prefill_buckets, decode_buckets;
    ARRAY(Launch *) launches; // one for each shape compiled so far
} Runner;

Runner runner_new(const Model *model, const DecodingRules *rules, EngineOptions options); // `rules` may be NULL
void runner_free(Runner *runner);
bool runner_warm_up(Runner *runner); // compiles prefill and plain decode for every bucket

// `size` is a bucket. `blocks` is how many the longest sequence holds, which matters only to dense attention.
LaunchShape launch_shape(const Runner *runner, LaunchKind kind, int64_t size, int64_t blocks);

Launch *launch_begin(Runner *runner, LaunchShape shape); // every row starts as padding. NULL if compiling fails
HostFeed launch_feed(const Launch *launch, int chip);
// Runs the program, and fetches the outputs of its first `steps` steps. Prefill has no outputs, so it is not waited
// for.
bool launch_run(const Launch *launch, int64_t steps);
