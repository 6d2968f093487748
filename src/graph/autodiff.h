// Reverse-mode differentiation, as more nodes in the same graph.
#pragma once

#include "graph/backward.h"
#include "graph/op_table.h"

// Adds the gradient of the scalar `loss` with respect to sources[i] to sums[i], where NULL stands for zero.
// A sum may be f32 when its source is bf16.
void graph_gradients(Value loss, const Value *sources, Value *sums, int count);
// The same numbers from about half the memory. Norms and activations are not kept for the backward pass, but computed
// again from inputs that it needs anyway. XLA decides that for itself, and would undo it.
void graph_gradients_lean(Value loss, const Value *sources, Value *sums, int count);

// What is added between two cuts is not kept for the backward pass, but computed again there: time for memory.
// No control flow may lie between cuts.
void graph_cut(Graph *graph);
