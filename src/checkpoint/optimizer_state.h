// Loads the optimizer's state from a checkpoint, ours or upstream's, so that training goes on where it left off.
#pragma once

#include "checkpoint/checkpoint.h"
#include "optim/optimizer.h"

#define DATA_STATE_TENSOR "data_state" // in our file of optimizer state: the position in the data
#define PLAIN_ADAMW_NAME "adamw"       // the metadata's "optimizer"; nanochat's optimizer has no such member

bool checkpoint_has_plain_adamw(const Checkpoint *checkpoint);
bool checkpoint_has_optimizer(const Checkpoint *checkpoint); // nanochat's, for every weight, in a form that we can read
int checkpoint_processes(const Checkpoint *checkpoint);      // how many of upstream's ranks saved optimizer state

bool checkpoint_load_optimizer(const Checkpoint *checkpoint, Optimizer *optimizer);
// What the run's RowSource saved. `data_state` is left alone if the checkpoint is not ours.
bool checkpoint_load_data_state(const Checkpoint *checkpoint, Ints *data_state);
