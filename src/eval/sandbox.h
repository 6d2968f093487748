// Runs Python that a model wrote, under bubblewrap (`bwrap`), a tool that isolates a program with Linux namespaces. The
// program sees the system's programs and libraries, read-only, and nothing else: no network, no other files, none of
// our environment and no other processes. It cannot start a process either.
#pragma once

#include "base/text.h"

typedef struct {
    int processor_seconds;
    double seconds; // by the clock, for a program that waits
    int64_t bytes;  // of address space
} SandboxLimits;
extern const SandboxLimits HUMAN_EVAL_LIMITS;

// `completed` is whether the program ran to its last line. Returning false means that the sandbox could not be set up,
// and then nothing of the program has run. Any thread may call this.
bool sandbox_run(Slice program, SandboxLimits limits, bool *completed);
bool sandbox_check(void); // fails unless the sandbox works on this machine
