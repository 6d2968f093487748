// The runs that have left metrics or scores under the base directory, read back and summed up.
#pragma once

#include "metrics/metrics.h"

// An array of {"name", "facts", "metrics", "scores", "summary"}, by stage and then by size. `run` is NULL for every
// name. That there are none is an error.
json_t *history_read(const char *run);

void history_as_csv(const json_t *history, Text *table); // of the summaries
