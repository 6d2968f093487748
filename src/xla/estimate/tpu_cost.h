// Estimates the time of a compiled TPU program from XLA's dump of it. docs/planning.md gives the method.
#pragma once

#include "graph/estimate.h"
#include "xla/estimate/chips.h"

// The cost of one of our Mosaic kernels, for which the dump has no figure. A TPU issues one bundle of instructions in
// each cycle, and the compiler's schedule of a kernel says how many bundles it has.
typedef struct {
    char name[64];
    int64_t bundles; // for each cell of its grid
    int64_t cells;
} KernelCost;
typedef ARRAY(KernelCost) KernelCosts;
KernelCost *kernel_cost(const KernelCosts *costs, Slice name); // NULL if absent

// `dump` is the HLO text in *.after_codegen.txt.
bool estimate_tpu_program(Slice dump, const Chip *chip, int replicas, const KernelCosts *kernels, Estimate *estimate);
