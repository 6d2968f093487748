// A run: what a stage (pretraining, fine-tuning or RL) hands to the training loop. Each stage is a file in stages/ that
// fills in a Run and calls train().
#pragma once

#include "checkpoint/checkpoint.h"
#include "train/batch_source.h"
#include "train/options.h"
#include "train/packed/step.h"

typedef struct Run Run;

// Evaluates the model, and adds what it finds to the object `metrics`, by name.
typedef bool Evaluation(const Run *run, EvalModel model, json_t *metrics);

struct Run {
    Stage stage;
    TrainOptions *options;     // with every size and rate decided
    LearningRates given_rates; // the flags alone, which only pretraining needs to say; see older_runs.h
    Config config;
    BatchShape shape;
    TrainMethod method; // LoRA needs a `start`
    const Tokenizer *tokenizer;
    const Checkpoint *start;   // the weights to begin from; NULL for random ones
    bool start_with_optimizer; // and its optimizer's state too, unless the method has LoRA or plain AdamW
    // What decides the weights, beyond `options`; see run_folder_check_recipe. It must have "data".
    json_t *recipe;

    Device *device; // if the stage had to open it first, and so closes it; else NULL
    BatchSource *batches;
    const PackingOptions *packing; // if those are lists of examples; else NULL
    StepSettings (*schedule)(const Run *run, int64_t step);

    // Any of these may be NULL.
    RowSource *(*open_validation)(const Run *run); // for bits per byte, every `eval_every` steps
    Evaluation *validate;                          // in place of that
    const ExampleList *validation_examples;        // or, with `packing`, in place of both
    Evaluation *benchmark;                         // every `benchmark_every` steps
    const json_t *sample_prompts;                  // every `sample_every` steps; see show_samples
    // For a run that must end at a given time. After each step it may move the last one, which is in `steps`.
    bool (*pace)(const Run *run, Device *device, int64_t step, int64_t *steps);
    bool takes_saved_steps; // such a run's saves differ in their last step, so the one that is resumed decides
    // Gets a scorer with the weights of `start`, before any step. A resumed run has taken `first_step` already,
    // and its batches are at their place.
    bool (*score_start)(const Run *run, PackedStep *scorer, int64_t first_step);
    // Our data state for the position at which a checkpoint of upstream's left off; false if there is none.
    bool (*upstream_position)(const Run *run, const Checkpoint *checkpoint, Ints *data_state);

    void *stage_data; // for those functions
};

// Adds each of `values` as <group>/<name>. Such a metric is recorded, but not printed while training.
void add_details(json_t *metrics, const char *group, const json_t *values);

// The end of a trapezoid schedule: 1 until the last `warmdown` of the run, then falling in a line to `final` at its
// end. All three arguments are fractions.
double warmdown_factor(double progress, double warmdown, double final);
