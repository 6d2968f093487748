// One optimizer step: micro-batches that sum their gradients on the devices, then an update.
// Only tokens and settings go in, and only the loss comes out.
#pragma once

#include "optim/optimizer.h"

typedef struct {
    int64_t length;     // T
    int64_t rows;       // in a step
    int64_t micro_rows; // on each device, in one forward and backward pass; 0 to choose
    bool recompute;     // each layer's activations in the backward pass, instead of keeping them
} BatchShape;

// Sizes that don't divide are a usage error that names some that do.
bool check_batch_shape(int64_t step_tokens, int64_t length, int64_t micro_rows, int replicas, BatchShape *shape);

// The same on every host. Each host may raise signals, and learns how many devices' hosts did.
enum { SIGNAL_STOP, SIGNAL_SAVE, SIGNAL_COUNT };
typedef struct {
    float loss; // the mean over all of the step's targets
    float signals[SIGNAL_COUNT];
} StepResult;

typedef struct {
    Optimizer *optimizer;
    BatchShape shape; // as chosen
    Variable *loss;
    Program *accumulate, *update;
    bool weighs_rows;
    bool has_head_start; // the coming step's first micro-batch is already running
} TrainStep;

// Call it before making the model. It refuses one whose weights, gradients and moments cannot fit, and holds a device
// that uses this machine's memory to the part of it that is free.
bool train_step_check_memory(const Config *config, Device *device, BatchShape shape);

// Chooses the largest micro-batch that fits in memory, unless one is given, and recomputes only if nothing else fits.
// If even that doesn't, the error's kind is ERROR_MEMORY.
TrainStep *train_step_new(Optimizer *optimizer, BatchShape shape);
void train_step_free(TrainStep *train_step);
int64_t train_step_memory_bytes(const TrainStep *train_step); // at the peak, on each device
// The largest micro-batch that is likely to fit, without compiling. Its micro_rows is 0 if there is none.
BatchShape guess_fitting_shape(const Model *model, BatchShape shape);

typedef struct {
    const int32_t *inputs, *targets; // [rows, length]
} Batch;

// `next`, if given, must be the next call's batch. The devices start on it before the host waits for this step's loss.
bool train_step_run(TrainStep *train_step, Batch batch, const Batch *next, StepSettings settings, StepResult *result);

// The same two for a loss that is the sum, over the targets, of their rows' weights [rows] times their losses. The rows
// are rounded up to whole micro-batches. Those with no targets cost nothing.
TrainStep *train_step_new_weighted(Optimizer *optimizer, BatchShape shape);
bool train_step_run_weighted(TrainStep *train_step, Batch batch, const float *weights, StepSettings settings,
                             StepResult *result);
