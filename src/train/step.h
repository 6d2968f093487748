// One optimizer step, as two compiled programs:
//
//     for each micro-batch:  accumulate    loss = model(inputs, targets); loss.backward()
//     once:                  update        optimizer.step(); optimizer.zero_grad()
//
// Weights, gradients and moments stay on the devices. Only tokens and settings go in, and only the loss comes out.
#pragma once

#include "optim/optimizer.h"
#include "train/batch.h"
#include "train/packed/step.h"
#include "train/step_memory.h"

// The hosts of a pod must stop and save at the same step, though a signal or the clock may reach only one of them. So
// each host raises its wishes as signals, which are summed over all devices along with the loss.
enum { SIGNAL_STOP, SIGNAL_SAVE, SIGNAL_COUNT };
typedef struct {
    float loss;
    float signals[SIGNAL_COUNT]; // 1 to raise one before the step; above 0 after it, if any host did
} StepResult;

typedef struct {
    Optimizer *optimizer;
    BatchShape shape; // as chosen
    Variable *loss;   // summed over the micro-batches
    Program *accumulate, *update;
    PackedStep *packed;  // in place of `accumulate`, if the batches are examples
    bool weighs_rows;    // its batches have weights
    bool has_head_start; // the coming step's first micro-batch is already running
} TrainStep;

// Chooses the largest micro-batch that fits in memory, unless one is given, and recomputes only if nothing else fits.
// If even that doesn't, the error's kind is ERROR_MEMORY.
TrainStep *train_step_new(Optimizer *optimizer, BatchShape shape);
// For batches with weights. Their rows are rounded up to whole micro-batches; one with no targets costs nothing.
TrainStep *train_step_new_weighted(Optimizer *optimizer, BatchShape shape);
// For batches of examples: packed_step_accumulate, and then train_step_update.
TrainStep *train_step_new_packed(Optimizer *optimizer, const Tokenizer *tokenizer, PackingOptions options);
void train_step_free(TrainStep *train_step);
int64_t train_step_memory_bytes(const TrainStep *train_step); // at the peak, on each device

// `next`, if given, must be the next call's batch. The devices start on it before the host waits for this step's loss.
bool train_step_run(TrainStep *train_step, Batch batch, const Batch *next, StepSettings settings, StepResult *result);
bool train_step_update(TrainStep *train_step, StepSettings settings, StepResult *result); // its second half alone
