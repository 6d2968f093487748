// Prints a graph as StableHLO, the language in which XLA takes programs. Its ops work on whole tensors of fixed shape,
// much like PyTorch's ATen ops, and most of our primitives are one of them.
#pragma once

#include "base/text.h"
#include "graph/graph.h"

// The graph must be expanded and pruned. The function @main takes the feeds, then the variables. It returns the
// fetches, then the assigned variables, each in the memory of the argument that it replaces. False and an error if a
// kernel in the graph cannot be printed.
bool print_stablehlo(const Graph *graph, int replicas, Text *out);

// Whether it has a loop whose trip count, the number of times that its body runs, XLA cannot tell while compiling.
bool has_uncounted_loop(const Graph *graph);
