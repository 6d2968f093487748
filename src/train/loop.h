// The training loop that every stage runs.
#pragma once

#include "checkpoint/optimizer_state.h"
#include "data/rows.h"
#include "eval/chat_task.h"
#include "train/options.h"
#include "train/step.h"

// One step's batch from a stage that learns from the model's own replies.
typedef struct {
    int32_t *inputs, *targets; // [rows, length], of which only the first `count` rows are set
    float *weights;            // [rows]: of each of a row's targets
    int64_t count;
    int64_t tokens; // that were generated
    double reward;  // the mean
} RolloutBatch;

typedef struct Run Run;
// It adds what it measures to the object `figures`, by name.
typedef bool Measure(const Run *run, EvalModel eval_model, json_t *metrics);

struct Run {
    Stage stage;
    TrainOptions *options;     // with every size and rate decided
    LearningRates given_rates; // the flags alone, which only pretraining needs to say; see older_runs.h
    Config config;
    BatchShape shape;
    const Tokenizer *tokenizer;
    const Checkpoint *start; // NULL for fresh weights
    bool start_with_optimizer;
    json_t *recipe; // what the stage adds to the options in deciding the weights; must have "data"
    StepSettings (*schedule)(const Run *run, int64_t step);
    // Batches come from one of these two. The second must depend on nothing but the step and the weights.
    RowSource *rows;
    bool (*rollout)(const Run *run, EvalModel eval_model, int64_t step, RolloutBatch *rollouts, json_t *metrics);
    // Any of these may be NULL. The first, for bits per byte, and the second go by eval_every.
    RowSource *(*open_validation)(const Run *run);
    Measure *validate;
    Measure *benchmark; // only with `explore` does this one get an engine
    bool (*upstream_position)(const Run *run, const Checkpoint *checkpoint, Ints *data_state);
    void *stage_data;
};

// SIGINT or SIGTERM saves, and then fails with a message that says how to carry on.
bool train(Run *run, TrainResult *result);

// Adds each of `values` as <group>/<name>, which makes it a detail for the metrics alone.
void add_details(json_t *metrics, const char *group, const json_t *values);

// 1 until the last `warmdown` of the run, then falling in a line to `final` at its end. All are fractions.
double warmdown_factor(double progress, double warmdown, double final);
