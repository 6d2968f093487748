// What the TPU's and the GPU's pricing both ask of a compiled program.
#pragma once

#include "graph/estimate.h"
#include "xla/estimate/hlo_text.h"

bool is_any(Slice word, const char *const *choices);
#define IS(word, ...) is_any(word, (const char *const[]){__VA_ARGS__, NULL})
bool contains(Slice text, const char *part);

// The computation that the next of `names` names, for `caller`. NULL at the end. XLA prints a computation before its
// callers, and no other is taken, so that no walk can go round in a circle.
const Computation *hlo_callee(const Hlo *hlo, const Instruction *caller, Slice *names);
// The instruction itself if it has one of the opcodes, or else the first that does among those fused into it.
const Instruction *hlo_find_inside(const Hlo *hlo, const Instruction *op, const char *const *opcodes);
#define FIND_INSIDE(hlo, op, ...) hlo_find_inside(hlo, op, (const char *const[]){__VA_ARGS__, NULL})
const Instruction *hlo_find_collective(const Hlo *hlo, const Instruction *op);

bool hlo_is_free(const Instruction *op); // it only names memory that is already there
double hlo_operand_bytes(const Hlo *hlo, const Instruction *op, bool only_in_hbm);
double hlo_traffic(const Hlo *hlo, const Instruction *op, bool only_in_hbm); // of its operands and its result
// It reads its updates, and reads and writes the rows that they go to.
double hlo_scatter_bytes(const Hlo *hlo, const Instruction *scatter);
double hlo_link_bytes(const Hlo *hlo, const Instruction *collective, int replicas); // over each link of a ring

// Adds `times` such ops to the estimate. `detail` is a name or a type.
void charge(Estimate *estimate, CostPart part, const char *kind, Slice detail, double seconds, double times);
