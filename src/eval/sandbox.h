// Runs Python that a model wrote, under bubblewrap. It sees the system's programs and libraries, read-only, and nothing
// else: no network, no other files, no environment and no other processes. It cannot start any either.
#pragma once

#include "base/text.h"

typedef struct {
    int processor_seconds;
    double seconds; // by the clock, for a program that waits
    int64_t bytes;
} SandboxLimits;
extern const SandboxLimits HUMAN_EVAL_LIMITS;

// `completed` is whether the program ran to its last line. Failing means that the sandbox could not be set up, and then
// nothing of the program has run. Any thread may call it.
bool sandbox_run(Slice program, SandboxLimits limits, bool *completed);
bool sandbox_check(void); // that it works on this machine
