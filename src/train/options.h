// What the user decides about a run, in any stage.
#pragma once

#include "checkpoint/layout.h"
#include "data/reading.h"
#include "device/open.h"
#include "optim/optimizer.h"

// For benchmark_every: upstream's interval with upstream's data, and never with the user's own, since benchmarks are
// large and must be downloaded.
enum { AS_UPSTREAM = -2 };

typedef struct {
    DeviceOptions device;

    int64_t seed;
    Strings data, validation_data; // files and folders
    DataReading reading;
    const char *tokenizer; // its path; NULL for the usual place
    ModelChoice start;     // the weights to begin from
    const char *tag;       // names the output; NULL for d<depth>
    const char *run_name;  // names the metrics; may be NULL

    // Sizes are 0, and rates negative, where the stage should choose or inherit them.
    int64_t length;      // tokens in a row
    int64_t micro_rows;  // on each device at a time
    int64_t step_tokens; // in a whole batch
    int64_t steps;
    LearningRates rates;
    double warmdown_ratio;    // the last part of the run, over which the rates fall
    double final_lr_fraction; // what they fall to

    // Intervals are in steps. One that is 0 or less means never.
    int64_t eval_every, sample_every;
    int64_t benchmark_every; // for CORE or ChatCORE; may be AS_UPSTREAM
    int64_t save_every;      // if never, saves go by the clock
    int64_t eval_tokens;     // the most to validate on
    int64_t benchmark_items; // the most from each task, or for ChatCORE from each generative one; 0 or less for all

    int64_t keep;        // how many checkpoints; 0 for all of those that save_every asks for, or else the last two
    int64_t resume_step; // -1 for the run's last, if it has one
    bool overwrite;
    bool recompute;      // even if memory would allow not to
    const char *profile; // a folder for a trace of a few steps
} TrainOptions;

typedef struct {
    ARRAY(float) losses, rewards; // of the steps taken in this call
    bool has_rewards;
    json_t *scores; // the last that each evaluation gave, by name
    double validation_bpb, tokens_per_second;
    char *checkpoint;     // the path of the last step's weights
    int64_t resumed_from; // a step; 0 for a fresh start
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
    if (options->benchmark_every != AS_UPSTREAM) return;
    bool has_own_data = options->data.count > 0;
    options->benchmark_every = has_own_data ? -1 : upstreams_interval;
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
