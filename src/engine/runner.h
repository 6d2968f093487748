// The runner is the engine's hold on the device: the KV cache's memory, and the compiled programs that share it.
//
// A launch is one run of a program. It goes in three parts: launch_begin, filling each chip's launch_feed, and
// launch_run. A program is compiled the first time that its shape is asked for, and then kept.
//
// Shapes: N rows on each chip, and up to S steps, as in feed.h.
#pragma once

#include "engine/buckets.h"
#include "engine/token_tables.h"

// What a score launch finds for one target token.
typedef struct {
    float logprob;
    float is_argmax; // 1 if it was the likeliest token, and otherwise 0
} TokenScore;

// A program, with the host's buffers for its inputs and outputs. Every launch of that shape reuses them.
typedef struct {
    Layout layout;
    Program *program;
    int32_t *feeds;     // [chips, layout_words]
    TokenTables tables; // only in a general program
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
    Buckets buckets[LAUNCH_KINDS]; // their sizes
    Buckets verified_steps;        // for LAUNCH_VERIFY
    int64_t speculated_steps;      // for LAUNCH_SPECULATE
    TableMemory table_memory;
    ARRAY(Launch *) launches; // one for each shape compiled so far
} Runner;

Runner runner_new(const Model *model, const DecodingRules *rules, EngineOptions options); // `rules` may be NULL
void runner_free(Runner *runner);
// Compiles every program that replies can need, or only those for jobs that are plain (job_is_plain).
bool runner_warm_up(Runner *runner, bool is_plain_only);
static inline bool runner_verifies(const Runner *runner) { return runner->buckets[LAUNCH_VERIFY].count > 0; }

// `size` is a bucket. `blocks` is how many the longest sequence holds, which matters only to dense attention.
// The shape has the most steps that its kind can have.
LaunchShape launch_shape(const Runner *runner, LaunchKind kind, int64_t size, int64_t blocks);

Launch *launch_begin(Runner *runner, LaunchShape shape); // every row starts as padding. NULL if compiling fails
HostFeed launch_feed(const Launch *launch, int chip);
// Runs the program, and fetches the outputs of its first `steps` steps. Prefill has no outputs, so it is not waited
// for.
bool launch_run(Launch *launch, int64_t steps, bool fetches_logprobs);
