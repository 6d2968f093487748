// Questions about a compiled program that both the TPU's and the GPU's cost models ask.
#pragma once

#include "xla/estimate/hlo_text.h"

bool is_any(Slice word, const char *const *choices); // the choices end in NULL
#define IS(word, ...) is_any(word, (const char *const[]){__VA_ARGS__, NULL})
bool contains(Slice text, const char *part);

// Takes the next name from `names`, an attribute of `caller`, and returns that computation. NULL at the end.
const Computation *hlo_next_callee(const Hlo *hlo, const Instruction *caller, Slice *names);

// The instruction itself if it has one of the opcodes; else the first such one that is fused into it; else NULL.
const Instruction *hlo_find_inside(const Hlo *hlo, const Instruction *op, const char *const *opcodes);
#define FIND_INSIDE(hlo, op, ...) hlo_find_inside(hlo, op, (const char *const[]){__VA_ARGS__, NULL})
// Likewise for a collective: an op, such as all-reduce, that exchanges data between chips.
const Instruction *hlo_find_collective(const Hlo *hlo, const Instruction *op);

bool hlo_is_free(const Instruction *op); // it takes no time, as it only names memory that is already there

// How many bytes an op moves.
double hlo_operand_bytes(const Hlo *hlo, const Instruction *op, MemoryFilter filter);
double hlo_traffic(const Hlo *hlo, const Instruction *op, MemoryFilter filter); // its operands and its result
double hlo_scatter_bytes(const Hlo *hlo, const Instruction *scatter);
double hlo_link_bytes(const Hlo *hlo, const Instruction *collective, int replicas); // over each link between chips
