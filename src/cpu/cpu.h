// The built-in back end: our own kernels on this machine's cores.
#pragma once

#include "graph/device.h"

// `threads` is 0 for one per core. `kernels` names an instruction set, or is NULL for the fastest that runs here.
Device *cpu_open(int threads, const char *kernels);

// From now on matrix products round their operands to bf16. Their sums, and everything that is stored, stay in f32.
// False, with no error, if the processor has no bf16 dot products.
bool cpu_multiply_in_bf16(Device *device);
