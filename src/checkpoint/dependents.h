// A LoRA run is of no use without its base, so whatever removes or replaces a model first looks here for such a run.
// Only the runs in the base directory can be found.
#pragma once

#include "checkpoint/layout.h"

// `model` is a file of weights, or a folder in Transformers' format.
bool is_base_of_a_run(const char *model);
bool check_no_run_needs(const char *model); // before --overwrite replaces it. The error names the run
