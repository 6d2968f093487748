// The built-in back end: our own kernels on this machine's cores.
#pragma once

#include "graph/device.h"

// `threads` is 0 for one per core. `kernels` names an instruction set, or is NULL for the fastest that runs here.
Device *cpu_open(int threads, const char *kernels);
