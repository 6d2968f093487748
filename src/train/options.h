// What the user decides about a run, in any stage.
#pragma once

#include "checkpoint/layout.h"
#include "device/open.h"
#include "optim/optimizer.h"

// Upstream's interval with upstream's data, and with the user's own never: benchmarks are large, and must be
// downloaded.
enum { AS_UPSTREAM = -2 };

typedef struct {
    DeviceOptions device;

    int64_t seed;
    Strings data, validation_data;
    const char *tokenizer;
    ModelChoice start;    // the weights to begin from
    const char *tag;      // of the output; NULL for d<depth>
    const char *run_name; // of the metrics; may be NULL

    // Sizes are 0, and rates negative, where the stage should choose or inherit them.
    int64_t length, micro_rows, step_tokens, steps;
    LearningRates rates;
    double warmdown_ratio, final_lr_fraction;

    // Intervals are in steps; none is above 0 for never.
    int64_t eval_every, eval_tokens, sample_every;
    int64_t benchmark_every; // for CORE or ChatCORE; may be AS_UPSTREAM
    int64_t benchmark_items; // most from each task, or for ChatCORE each generative one; not above 0 for all
    int64_t save_every;      // if never, saves go by the clock
    int64_t keep;            // how many checkpoints; 0 for all of those that save_every asks for, or else the last two
    int64_t resume_step;     // -1 for the run's last, if it has one
    bool overwrite;
    bool recompute;      // even if memory would allow not to
    const char *profile; // a folder for a trace of a few steps
} TrainOptions;

typedef struct {
    ARRAY(float) losses, rewards; // of the steps taken in this call
    bool has_rewards;
    json_t *scores; // the last that each evaluation gave, by name
    double validation_bpb, tokens_per_second;
    char *checkpoint;
    int64_t resumed_from;
} TrainResult;

#define RATES_NOT_GIVEN                                                                                                \
    { .embedding = -1, .unembedding = -1, .matrix = -1, .scalar = -1 }

// The rates that were given, with defaults in place of the others.
static inline LearningRates rates_or(LearningRates given, LearningRates defaults) {
    return (LearningRates){
        .embedding = given.embedding < 0 ? defaults.embedding : given.embedding,
        .unembedding = given.unembedding < 0 ? defaults.unembedding : given.unembedding,
        .matrix = given.matrix < 0 ? defaults.matrix : given.matrix,
        .scalar = given.scalar < 0 ? defaults.scalar : given.scalar,
    };
}

static inline void decide_benchmarks(TrainOptions *options, int64_t upstreams_interval) {
    if (options->benchmark_every == AS_UPSTREAM)
        options->benchmark_every = options->data.count ? -1 : upstreams_interval;
}

static inline void train_options_free(TrainOptions *options) {
    strings_free(&options->data);
    strings_free(&options->validation_data);
}

static inline void train_result_free(TrainResult *result) {
    free(result->losses.items);
    free(result->rewards.items);
    json_decref(result->scores);
    free(result->checkpoint);
}
