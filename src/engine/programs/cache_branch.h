// An `if` whose body runs some of the model's layers, and so writes to their pools of the KV cache.
//
// It is built as a `while` of at most one round. XLA updates a loop's variables in place, but may copy a whole pool
// to pass it through an `if`.
#pragma once

#include "graph/graph.h"

typedef struct {
    // Set by the caller. Both arrays are rewritten in place, as by if_begin in graph/graph.h. If the condition is
    // false, their values stay as they were.
    Value *pools;
    int pool_count;
    Value *outputs;
    int output_count;

    // For cache_branch.c alone.
    Region *region;
    Value *state;
} CacheBranch;

void cache_branch_begin(CacheBranch *branch, Value condition); // a scalar bool
void cache_branch_end(CacheBranch *branch);
