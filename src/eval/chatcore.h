// ChatCORE: the mean over five tasks of (accuracy - chance) / (1 - chance).
#pragma once

#include "eval/chat_task.h"

enum { CHATCORE_TASK_COUNT = 5 };
extern const ChatTask *const CHATCORE_TASKS[CHATCORE_TASK_COUNT];

// Start from {0}.
typedef struct {
    json_t *problems[CHATCORE_TASK_COUNT]; // NULL for a task that is left out
} ChatCore;

// Downloads and reads a task's test set. If that can't be had on every host, or its programs can't be run safely, it is
// an error when `is_required`, and otherwise a note.
bool chatcore_add(ChatCore *chatcore, int task, bool is_required, Device *device);
void chatcore_free(ChatCore *chatcore);

// Sets each task's accuracy in the object `accuracies`. `max_choices` limits multiple choice, and `options` the rest.
bool chatcore_run(const ChatCore *chatcore, EvalModel eval_model, TaskEvalOptions options, int64_t max_choices,
                  json_t *accuracies);
double chatcore_metric(const json_t *accuracies, bool choices_only); // NaN if a task is missing
