// The training loop that every stage runs.
#pragma once

#include "data/rows.h"
#include "model/checkpoint.h"
#include "train/options.h"
#include "train/stepper.h"

typedef struct Run Run;
struct Run {
    Stage stage;
    const TrainOptions *options; // with every size and rate decided
    Config config;
    BatchShape shape;
    const Tokenizer *tokenizer;
    const Checkpoint *start; // NULL for fresh weights
    bool start_with_optimizer;
    json_t *recipe; // what the stage adds to the options in deciding the weights; must have "data"
    RowSource *rows;
    RowSource *(*open_validation)(const Run *run); // NULL if there is nothing to validate on
    StepSettings (*schedule)(const Run *run, int64_t step);
    bool (*upstreams_place)(const Run *run, const Checkpoint *checkpoint, Ints *data_state); // may be NULL
    const void *stage_data;
};

// SIGINT or SIGTERM saves, and then fails with a message that says how to carry on.
bool train(const Run *run, TrainResult *result);

// 1 until the last `warmdown` of the run, then falling in a line to `final` at its end. All are fractions.
double warmdown_factor(double progress, double warmdown, double final);
