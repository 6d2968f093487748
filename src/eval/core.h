// CORE is a single score for a base model, from the DCLM paper (DataComp-LM). It is the mean centered accuracy over 22
// tasks, such as HellaSwag and ARC. Centered accuracy is (accuracy - chance) / (1 - chance), which is 0 for random
// guessing and 1 for a perfect score. The model generates nothing: it only scores the answers that it is given.
//
// core_bundle.h reads the list of tasks, core_prompts.h builds their prompts, and this module scores them.
#pragma once

#include "eval/core_bundle.h"
#include "formats/json.h"
#include "model/model.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    const char *bundle;   // as for core_tasks_read; NULL for the base directory's, which is downloaded if need be
    const char *labels;   // of the tasks to run, with commas between; NULL for all
    int64_t max_per_task; // items; 0 or less for all
} CoreOptions;

// Runs on all of the model's chips, so every host of a pod must call it. `scores` becomes a new object:
//   results            each task's accuracy, by label
//   centered_results   each task's centered accuracy
//   right, items       how many of each task's items were right, and how many were scored
//   skipped            the labels of the tasks that have no data; a note names them
//   mean_centered      the mean over the tasks that ran
//   core_metric        the same mean if all the tasks ran, and otherwise null
// `scores` is NULL, which is no error, if no data could be had, which a note says, or if a signal interrupted the work.
bool core_evaluate(const Model *model, const Tokenizer *tokenizer, CoreOptions options, json_t **scores);

// Adds centered_results, mean_centered and core_metric to `scores`, from its results.
void core_summarize(const CoreTasks *tasks, json_t *scores);
