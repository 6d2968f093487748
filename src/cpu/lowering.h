// Compiles a graph into a plan for the cpu.
#pragma once

#include "cpu/plan.h"

// `graph` must be pruned. NULL and an error if it cannot run here.
Plan *plan_new(const Graph *graph, int threads);
