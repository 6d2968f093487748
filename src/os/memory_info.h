// How much memory there is. The kernel hands out more than it has and kills the process later, so whatever takes an
// amount that an input decides asks here first.
#pragma once

#include "base/text.h"

// In bytes. They count the machine, every control group above this process, and `ulimit -m`, `-d` and `-v`.
typedef struct {
    int64_t total;
    int64_t available; // for this process to take, on top of what it has
    const char *bound; // which of those sets `available`, in words
} MemoryInfo;
MemoryInfo memory_now(void);
MemoryInfo memory_under(const char *root); // as if /proc and /sys were in that folder

// The error, of the kind ERROR_MEMORY, says "`what` needs about ..." with both sizes.
bool memory_check(MemoryInfo memory, double bytes, const char *what);

// A running total for something that grows. It looks at the system once, and only if the total gets large.
// Start from {.what}.
typedef struct {
    const char *what;
    double taken;
    MemoryInfo memory;
} MemoryBudget;
bool budget_take(MemoryBudget *budget, double bytes);
