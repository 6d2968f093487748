// What the parts of the loop share: its start (loop_start.c), its steps (loop.c), and what it measures
// (loop_measures.c).
#pragma once

#include "data/prefetch.h"
#include "device/hosts.h"
#include "metrics/metrics.h"
#include "os/system.h"
#include "train/loop.h"
#include "train/saver.h"

// In the metadata of a step that a signal saved before its evaluations were over. The next start makes them up.
#define EVALUATION_PENDING "evaluation_pending"

typedef struct {
    const Run *run;
    const TrainOptions *options;
    TrainResult *result;
    json_t *recipe;
    char *tag, *metrics_name;
    RunFolder folder;
    Saver saver;
    Metrics *metrics; // only the first host has them
    Device *device;
    Model *model;
    Optimizer *optimizer;
    TrainStep *train_step;
    Program *scorer;
    Prefetcher *batches; // either these...
    Engine *engine;      // ...or these two
    RolloutBatch rollouts;
    Ints data_state; // after the last step
    bool stopping, tracing, evaluation_pending;
    int64_t step, saved_step, validated_step;
    double saved_at, timed_seconds;
    int64_t timed_tokens;
} Loop;

// Opens the device and the folder, and finds the step to go on from. Close the loop even if this fails.
bool loop_open(Loop *loop, Run *run, TrainResult *result);
bool loop_prepare(Loop *loop); // everything else
void loop_close(Loop *loop);

bool loop_evaluate(Loop *loop);            // whatever is due at this step. A signal cuts it short, and is no failure
bool loop_trace(Loop *loop, bool is_over); // call it before each step and after the last

static inline EvalModel eval_model_of(const Loop *loop) {
    return (EvalModel){loop->model, loop->run->tokenizer, loop->engine};
}
static inline bool is_due(const Loop *loop, int64_t every) {
    return every > 0 && (loop->step % every == 0 || loop->step == loop->options->steps);
}
static inline bool should_stop(const Loop *loop) { return loop->stopping || lone_host_interrupted(loop->device); }
