// Lays out a plan's memory ahead of time, so that running it allocates nothing.
#pragma once

#include "cpu/plan.h"

// Removes the copies that sharing storage makes needless, then gives every temporary its offset.
void plan_memory(Plan *plan);
