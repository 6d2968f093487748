// Prices a compiled TPU program from XLA's dump of it. docs/planning.md gives the method.
#pragma once

#include "graph/estimate.h"
#include "xla/estimate/chips.h"

typedef struct {
    char name[64];
    int64_t bundles, cells; // instruction bundles for each cell of its grid, and how many cells
} KernelCost;
typedef ARRAY(KernelCost) KernelCosts;
KernelCost *kernel_cost(const KernelCosts *costs, Slice name); // NULL if absent

// `dump` is the text of *.after_codegen.txt.
bool estimate_tpu_program(Slice dump, const Chip *chip, int replicas, const KernelCosts *kernels, Estimate *estimate);
