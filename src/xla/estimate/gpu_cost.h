// Prices a compiled GPU program from XLA's dumps of it. docs/planning.md gives the method.
#pragma once

#include "graph/estimate.h"
#include "xla/estimate/gpus.h"

// `hlo` is the text of *gpu_after_optimizations.txt, and `thunks` that of *thunk_sequence_after_thunk_passes.txt.
bool estimate_gpu_program(Slice hlo, Slice thunks, const Gpu *gpu, int replicas, Estimate *estimate);
