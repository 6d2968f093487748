// Which element-wise nodes run together, tile by tile, without their results ever reaching memory.
#pragma once

#include "cpu/folding.h"

// For each node id, the map or reduce node whose step computes it: itself, unless it is fused into a later one.
// The caller frees the array.
Value *find_fusions(const Region *region, const Output *outputs, int output_count, const Folded *folded);

typedef struct {
    Value inputs[MAX_FUSED_INPUTS];
    Instruction instructions[MAX_FUSED];
    int input_count, instruction_count;
} Chain;

void chain_of(Value root, const Value *fused_into, Chain *chain);
