// What the graph knows about each op, beyond the shape rule in its constructor.
#pragma once

#include "graph/graph.h"

enum { MAX_COARSE_RESULTS = 4 };

typedef struct Backward Backward;

typedef struct {
    const char *name;
    // Passes `gradient`, that of the node's first result, on to its inputs. NULL if the op has no gradient.
    void (*differentiate)(Backward *backward, Value node, Value gradient);
    // Builds the node's results from primitives. NULL for a primitive.
    void (*define)(Value node, Value *results);
} OpInfo;

extern const OpInfo op_table[OP_COUNT];
