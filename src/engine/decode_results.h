// After a decode launch: hands each job the tokens that its row sampled, as far as they are valid.
#pragma once

#include "engine/scheduler.h"

// The launch's rows on each chip are that chip's scheduled sequences, in order.
bool collect_decoded(Scheduler *scheduler, const Launch *launch);
