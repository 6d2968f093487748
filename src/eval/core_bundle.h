// The list of CORE's tasks: a bundle's core.yaml, with the chance of each task from its eval_meta_data.csv.
#pragma once

#include "os/file.h"

typedef enum { CORE_MULTIPLE_CHOICE, CORE_SCHEMA, CORE_LANGUAGE_MODELING } CoreKind;

typedef struct {
    char *label, *path, *delimiter;
    CoreKind kind;
    int64_t shots;
    double chance; // of a right guess, from 0 to below 1
} CoreTask;

typedef ARRAY(CoreTask) CoreTasks;

// `path` is the bundle's folder, or another list of tasks that lies in it. Free `tasks` even if this fails.
bool core_tasks_read(const char *path, CoreTasks *tasks);
void core_tasks_free(CoreTasks *tasks);

static inline double core_centered(const CoreTask *task, double accuracy) {
    return (accuracy - task->chance) / (1 - task->chance);
}
