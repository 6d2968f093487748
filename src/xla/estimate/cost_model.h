// What the TPU's and the GPU's cost models share: a walk over a compiled program that adds up the time of its ops.
//
// Throughout, `times` is how often an op runs: the product of the trip counts of the loops around it.
#pragma once

#include "graph/estimate.h"
#include "xla/estimate/hlo_query.h"

// The first member of a TPU's or a GPU's own struct.
typedef struct CostModel CostModel;
struct CostModel {
    int replicas;
    Estimate *estimate;
    // Called for each instruction that is neither free nor a plain call.
    bool (*add_instruction_cost)(CostModel *model, const Instruction *op, double times);
    // The walk's own state.
    Hlo hlo;
    int depth;
    int ops_seen;
};

bool add_program_cost(CostModel *model, Slice hlo_text);
// Of the computations that an attribute of the op names, such as "body=".
bool add_callees_cost(CostModel *model, const Instruction *op, const char *attribute, double times);
bool add_branches_cost(CostModel *model, const Instruction *conditional, double times); // as if every branch ran

// Adds an op that takes `seconds` each time. It is listed under its `kind` and `detail`, which is a name or a type.
void add_cost(CostModel *model, CostPart part, const char *kind, Slice detail, double seconds, double times);
