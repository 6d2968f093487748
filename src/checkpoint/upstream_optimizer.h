// The optimizer state that upstream saves, one file for each of its processes.
#pragma once

#include "optim/optimizer.h"

// `stem` is such as "folder/optim_000012". Returns how many files there are.
int upstream_optimizer_shards(const char *stem);
bool load_upstream_optimizer(const char *stem, Optimizer *optimizer);
