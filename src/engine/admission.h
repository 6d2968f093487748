// Admission: which waiting job starts next, and on which chip. Jobs start in the order that they came, except that a
// long one lets others pass while it would only wait for the long prompts that are under way.
#pragma once

#include "engine/scheduler.h"

// Moves a waiting job to the end of a chip's batch, and returns that chip. `token_budgets` has, for each chip, how many
// more tokens its chunk can take; a chip with none is passed over. Returns NO_CHIP if no job can start.
enum { NO_CHIP = -1 };
int admit_job(Scheduler *scheduler, const int64_t *token_budgets);

int64_t count_long_prompts(const ReplicaBatch *batch);
