// A plan is what sizing.h chose for a run, beside the flags that the user gave. The run's recipe records it:
//
//     "plan": {"given": {"minutes": 5.0}, "chosen": {"depth": 3, "total_batch_size": 4096, ...}}
//
// The same command then resumes with the same choices, though the device's speed or the rules may have changed.
#pragma once

#include "formats/json.h"
#include "train/stages/recipe.h"

// Marks as open, with -1, each option that a plan may choose and that the user did not give.
void open_options(PretrainOptions *options);

json_t *plan_to_json(const PretrainOptions *open, const PretrainOptions *fitted);

// Whether the saved run was planned from the same flags as these open options.
bool plan_has_same_flags(const json_t *saved_recipe, const PretrainOptions *open);
// Fills in the open options that the saved run's plan chose. Its number of steps is taken only `with_steps`.
void plan_apply(const json_t *saved_recipe, bool with_steps, PretrainOptions *open);

// A run's default tag has its depth in it. So if the options give neither, this looks through the runs for one whose
// depth was chosen for the same flags and the same files (see has_same_files). It returns its recipe, or NULL.
json_t *find_planned_run(const PretrainOptions *open, const Architecture *architecture, const json_t *identity);
