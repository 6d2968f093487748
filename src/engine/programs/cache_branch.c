// Builds `while (condition) { ...; condition = false; }`.
#include "engine/programs/cache_branch.h"

#include "graph/ops.h"

// The loop's variables. The pools start at POOLS, and the outputs follow the pools.
enum { CONDITION, POOLS };

static void copy_to_state(const CacheBranch *branch) {
    Value *outputs = branch->state + POOLS + branch->pool_count;
    for (int i = 0; i < branch->pool_count; i++) branch->state[POOLS + i] = branch->pools[i];
    for (int i = 0; i < branch->output_count; i++) outputs[i] = branch->outputs[i];
}

static void copy_from_state(const CacheBranch *branch) {
    const Value *outputs = branch->state + POOLS + branch->pool_count;
    for (int i = 0; i < branch->pool_count; i++) branch->pools[i] = branch->state[POOLS + i];
    for (int i = 0; i < branch->output_count; i++) branch->outputs[i] = outputs[i];
}

void cache_branch_begin(CacheBranch *branch, Value condition) {
    int state_count = POOLS + branch->pool_count + branch->output_count;
    branch->state = ARENA_NEW(&condition->graph->arena, Value, state_count);
    branch->state[CONDITION] = condition;
    copy_to_state(branch);
    branch->region = while_begin(branch->state, state_count);
    copy_from_state(branch);
}

void cache_branch_end(CacheBranch *branch) {
    branch->state[CONDITION] = op_scalar_like(branch->state[CONDITION], false);
    copy_to_state(branch);
    region_end(branch->region, branch->state);
    copy_from_state(branch);
}
