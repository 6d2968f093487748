// Reads the list of CORE's tasks from an eval bundle. A bundle is a folder that holds:
//     core.yaml            the tasks
//     eval_meta_data.csv   the accuracy of random guessing on each
//     eval_data/           a file of items, which are questions, for each
#pragma once

#include "os/file.h"

// What an item looks like, and when the model has it right.
typedef enum {
    CORE_MULTIPLE_CHOICE,   // one query and several choices: the right choice must have the lowest mean loss
    CORE_SCHEMA,            // several contexts and one continuation: its mean loss must be lowest after the right one
    CORE_LANGUAGE_MODELING, // one context and one continuation: greedy decoding must give exactly that
} CoreKind;

typedef struct {
    char *label;     // the task's name
    char *path;      // of its items
    char *delimiter; // goes between a context and its answer
    CoreKind kind;
    int64_t shots; // how many solved examples come before each question, as in "few-shot"
    double chance; // the accuracy of random guessing, from 0 to below 1
} CoreTask;

typedef ARRAY(CoreTask) CoreTasks;

// `path` is the bundle's folder, or another list of tasks that lies in it. Free `tasks` even if this fails.
bool core_tasks_read(const char *path, CoreTasks *tasks);
void core_tasks_free(CoreTasks *tasks);

// Centered accuracy: 0 for random guessing and 1 for a perfect score, so that tasks can be averaged fairly.
static inline double core_centered(const CoreTask *task, double accuracy) {
    return (accuracy - task->chance) / (1 - task->chance);
}
