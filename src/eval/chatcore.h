// ChatCORE is upstream's single score for a chat model: its mean centered accuracy on ARC-Easy, ARC-Challenge, MMLU,
// GSM8K and HumanEval. Centered accuracy is (accuracy - chance) / (1 - chance), which is 0 for random guessing and 1
// for a perfect score.
#pragma once

#include "eval/chat_task.h"

enum { CHATCORE_TASK_COUNT = 5 };
extern const ChatTask *const CHATCORE_TASKS[CHATCORE_TASK_COUNT];

// The test sets, in the order of CHATCORE_TASKS. Start from {0}.
typedef struct {
    json_t *problems[CHATCORE_TASK_COUNT]; // NULL for a task that is left out
} ChatCore;

// Downloads and reads the test set of CHATCORE_TASKS[task]. Some host may be unable to get it, or to run its programs
// safely. That is an error if `is_required`, and otherwise the task is left out, with a note.
bool chatcore_add(ChatCore *chatcore, int task, bool is_required, Device *device);
void chatcore_free(ChatCore *chatcore);

// Sets each task's accuracy in the object `accuracies`, under the task's name. Multiple-choice tasks take only
// `max_choices`, a limit on their number of problems. The others take `options`.
bool chatcore_run(const ChatCore *chatcore, EvalModel eval_model, TaskEvalOptions options, int64_t max_choices,
                  json_t *accuracies);

// ChatCORE from those accuracies, or the same mean over only the multiple-choice tasks. NaN if a task is missing.
double chatcore_metric(const json_t *accuracies, bool choices_only);
