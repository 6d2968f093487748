// Each op's name, gradient and definition.
#pragma once

#include "graph/graph.h"

enum { MAX_COARSE_RESULTS = 4 };

const OpInfo *op_info(Value node);
