// Prints a graph as StableHLO text.
#pragma once

#include "base/text.h"
#include "graph/graph.h"

// The graph must be expanded and pruned. @main takes the feeds, then the variables. It returns the fetches, then the
// assigned variables, each in the memory of the argument that it replaces.
void print_stablehlo(const Graph *graph, int replicas, Text *out);

bool has_uncounted_loop(const Graph *graph); // one of which XLA can't tell how often it will run
