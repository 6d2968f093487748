// Estimates the time of a compiled GPU program from XLA's dumps of it. docs/planning.md gives the method.
#pragma once

#include "graph/estimate.h"
#include "xla/estimate/gpus.h"

// `hlo` is the text of *gpu_after_optimizations.txt. `thunks` is that of *thunk_sequence_after_thunk_passes.txt: a
// thunk is XLA's word for one thing that its runtime launches, such as a kernel, a copy or a loop.
bool estimate_gpu_program(Slice hlo, Slice thunks, const Gpu *gpu, int replicas, Estimate *estimate);
