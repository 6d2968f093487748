// Decode runs the model on each sequence's last token, and samples the next. One launch may repeat that for several
// steps before it returns to the host.
#pragma once

#include "engine/scheduler.h"

// Runs one launch for the sequences whose prefill is complete, if there are any, and adds its tokens to their jobs.
bool run_decode(Scheduler *scheduler);
