// Which major version of CUDA this machine's NVIDIA driver and cards can run.
#pragma once

#include <stdbool.h>

enum { OLDEST_CUDA = 12, NEWEST_CUDA = 13 };

// If not, the error says why. With no driver every version will do, since `plan` compiles without one.
bool cuda_runs_here(int version);
