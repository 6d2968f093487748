// The state of the training loop, which its files share: loop_start.c sets it up, loop.c takes the steps,
// loop_evaluate.c measures the model, and loop_save.c saves it. loop_examples.c has what differs for a user's examples.
#pragma once

#include "device/hosts.h"
#include "metrics/metrics.h"
#include "os/system.h"
#include "train/run.h"
#include "train/saver.h"
#include "train/step.h"

// In the metadata of a step that a signal saved before its evaluations were over. The next start makes them up.
#define EVALUATION_PENDING "evaluation_pending"

typedef struct {
    const Run *run;
    const TrainOptions *options;
    TrainResult *result;
    json_t *recipe; // the whole of it; see run_folder_check_recipe
    json_t *base;   // what a LoRA run's checkpoints record of their base; else NULL
    char *tag, *metrics_name;
    RunFolder folder;
    Saver saver;
    Metrics *metrics; // only the first host has them

    Device *device;
    Model *model;
    Optimizer *optimizer;
    TrainStep *train_step;
    Program *scorer; // for validation; compiled when it is first needed
    Engine *engine;  // if the batch source generates

    int64_t step;                       // how many are done
    Ints data_state;                    // the position in the data after those
    int64_t saved_step, validated_step; // the last of each; -1 for none
    double saved_at;                    // in seconds_now()
    bool evaluation_pending;            // this step's evaluations are due, and not yet done
    bool stopping;                      // a signal came, to this host or another
    bool tracing;
    double lowest_loss; // in validation on examples, since this process began
    int64_t lowest_loss_step;
    bool has_warned_of_rise;
    double timed_seconds; // these two give the mean speed
    int64_t timed_tokens;
} Loop;

// Opens the device and the folder, and finds the step to go on from. Close the loop even if this fails.
bool loop_open(Loop *loop, Run *run, TrainResult *result);
bool loop_prepare(Loop *loop); // loads the model and the optimizer, and compiles the step
void loop_close(Loop *loop);

bool loop_evaluate(Loop *loop);            // whatever is due at this step. A signal cuts it short, and is no failure
bool loop_trace(Loop *loop, bool is_over); // for --profile: call it before each step, and after the last

// For a run whose batches are examples. Both add to `metrics`.
bool loop_step_on_examples(Loop *loop, const ExampleList *batch, StepSettings settings, StepResult *outcome,
                           json_t *metrics);
bool loop_validate_examples(Loop *loop, json_t *metrics);

// If saving fails, the error of each of these says which step is safe.
bool loop_save(Loop *loop, bool in_background);
bool loop_save_and_wait(Loop *loop); // on every host
bool loop_check_saver(Loop *loop);   // whether a save in the background has failed
// These two take the error at hand, add what the user can resume from, and return false.
bool loop_fail_after_saving(Loop *loop);   // for a fault between steps, when the weights are good and worth keeping
bool loop_fail_without_saving(Loop *loop); // for a fault of the device or the disk

static inline EvalModel eval_model_of(const Loop *loop) {
    return (EvalModel){.model = loop->model, .tokenizer = loop->run->tokenizer, .engine = loop->engine};
}

// Whatever is done every so many steps is also done after the last.
static inline bool is_due(const Loop *loop, int64_t every) {
    return every > 0 && (loop->step % every == 0 || loop->step == loop->options->steps);
}

static inline bool should_stop(const Loop *loop) { return loop->stopping || lone_host_interrupted(loop->device); }
