// The last stage of sampling: a race of exponential clocks, each running at its token's weight, is won in proportion to
// the weights.
#pragma once

#include "graph/graph.h"

Value gumbel_rates(Value weights, Value key); // f32 [R, V] and i32 [R, 2] -> [R, V]; the largest wins
