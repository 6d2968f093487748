// Which graphs the cpu device can run.
#pragma once

#include "graph/graph.h"

bool cpu_supports(const Graph *graph); // if not, the error says what it lacks
