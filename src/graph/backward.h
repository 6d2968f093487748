// The state of a backward pass: the gradient summed so far for each value. Gradient rules add to it.
#pragma once

#include "graph/graph.h"

// Both arrays are indexed by the ids of the nodes that existed before the backward pass.
struct Backward {
    bool *depends; // on any source
    Value *sums;
};

// The value that this one recomputes, or else itself. Gradients are kept under the original.
static inline Value original_of(Value value) { return value->original ? value->original : value; }

void backward_add(Backward *backward, Value value, Value gradient);
Value backward_take(Backward *backward, Value value); // removes the sum so far, for the rule to add to and give back
