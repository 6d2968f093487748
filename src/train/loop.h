// The training loop that every stage runs.
#pragma once

#include "train/run.h"

// Trains to the last step, from the run's latest checkpoint if it has one. SIGINT or SIGTERM saves, and then fails with
// a message that says how to carry on.
bool train(Run *run, TrainResult *result);
