// The few shapes that the engine runs in, each compiled when it is first needed, and the cache that they share.
#pragma once

#include "engine/programs/programs.h"

enum { CHUNK_TOKENS = 256, MAX_STEPS = 16 };

typedef struct {
    int64_t rows;         // sequences at once on each chip; 0 to choose
    int64_t cache_tokens; // on each chip; 0 to choose. It always holds one whole context
    int64_t steps;        // most tokens that a row gets from one launch; 0 to choose
    ExitMode exit;
    double confidence; // that the exit needs
    bool is_brief;     // it will see few prompts, so a compilation costs more than padding does
} EngineOptions;
enum { DEFAULT_ENGINE_ROWS = 64 };

typedef struct {
    Layout layout;
    Program *program;
    int32_t *feeds;     // [chips, layout_words]
    int32_t *tokens;    // [S, chips, N]
    Logprobs *logprobs; // [S, chips, N]
    struct {
        float logprob, is_argmax;
    } * scores; // [chips, N]
} Launch;

typedef struct {
    const Model *model;
    EngineOptions options; // with everything chosen
    int64_t blocks[LAYER_KINDS];
    KvCache cache;
    DecodingRules rules;
    ARRAY(Launch *) launches;
} Runner;

Runner runner_new(const Model *model, const DecodingRules *rules, EngineOptions options); // `rules` may be NULL
void runner_free(Runner *runner);

// The smallest shape that takes `count` tokens or rows, or the largest that `count` fills (the smallest, if none).
int64_t bucket_above(const Runner *runner, LaunchKind kind, int64_t count);
int64_t bucket_below(const Runner *runner, LaunchKind kind, int64_t count);

// `size` is one of those shapes. Few rows also have their lengths rounded up: `blocks` is what the longest one holds.
LaunchShape launch_shape(const Runner *runner, LaunchKind kind, int64_t size, int64_t blocks);

Launch *launch_begin(Runner *runner, LaunchShape shape); // its feeds are all padding; NULL on failure
HostFeed launch_feed(const Launch *launch, int chip);
bool launch_run(const Launch *launch, int64_t steps); // fetches that many; prefill is not waited for
