// Whether training fits in memory, and with how large a micro-batch, estimated without compiling anything.
#pragma once

#include "optim/optimizer.h"
#include "train/batch.h"

// Call it before making the model. It refuses one whose weights, gradients and moments cannot fit. A device that
// computes in the host's memory also learns how much of that it may have.
bool check_training_memory(const Config *config, TrainMethod method, Device *device, BatchShape shape);

bool check_device_holds(const Device *device, int64_t bytes); // an ERROR_MEMORY that gives both sizes, if it doesn't

int64_t useful_micro_tokens(const Device *device); // a larger micro-batch would only cost memory

// The largest micro-batch that is likely to fit. Its micro_rows is 0 if there is none.
BatchShape guess_fitting_shape(const Model *model, BatchShape wanted);
// What to try after `shape` did not fit: fewer rows, unless `wanted` fixes them, and then recomputation. Its micro_rows
// is 0 if nothing is left to try.
BatchShape next_smaller_shape(const Device *device, BatchShape shape, BatchShape wanted);
