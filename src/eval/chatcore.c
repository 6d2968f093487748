// Loads ChatCORE's five tasks, evaluates a model on each, and averages the results.
#include "eval/chatcore.h"

#include <math.h>

#include "data/downloads.h"
#include "data/problems.h"
#include "device/hosts.h"
#include "eval/sandbox.h"
#include "os/progress.h"

const ChatTask *const CHATCORE_TASKS[CHATCORE_TASK_COUNT] = {&ARC_EASY, &ARC_CHALLENGE, &MMLU, &GSM8K, &HUMAN_EVAL};

static bool read_test_set(const ChatTask *task, json_t *problems) {
    AUTO(strings_free) Strings files = {0};
    if (!task_files(task->repo, task->subset, "test", &files)) return false;
    if (task->grading == BY_TEST && !sandbox_check()) return false;
    return problems_read(task, &files, TASK_SEED, problems);
}

bool chatcore_add(ChatCore *chatcore, int task, bool is_required, Device *device) {
    AUTO_JSON json_t *problems = json_array();
    bool works_here = read_test_set(CHATCORE_TASKS[task], problems);
    AUTO_FREE char *cause = format_string("%s", works_here ? "another host cannot run it" : error_message());
    bool works_everywhere;
    if (!hosts_all(device, works_here, &works_everywhere)) return false;
    if (!works_everywhere) {
        const char *name = CHATCORE_TASKS[task]->name;
        if (is_required) return fail("%s: %s", name, cause);
        note("Skipping %s: %s", name, cause);
        return true;
    }
    if (!chatcore->problems[task]) chatcore->problems[task] = json_incref(problems);
    return true;
}

void chatcore_free(ChatCore *chatcore) {
    for (int i = 0; i < CHATCORE_TASK_COUNT; i++) json_decref(chatcore->problems[i]);
}

bool chatcore_run(const ChatCore *chatcore, EvalModel eval_model, TaskEvalOptions options, int64_t max_choices,
                  json_t *accuracies) {
    AUTO_FREE double *pass_at = NEW(double, options.samples);
    for (int i = 0; i < CHATCORE_TASK_COUNT; i++) {
        const json_t *problems = chatcore->problems[i];
        if (!problems) continue;
        const ChatTask *task = CHATCORE_TASKS[i];
        TaskEvalOptions task_options = options;
        if (task->grading == BY_LETTER)
            task_options = (TaskEvalOptions){.samples = 1, .max_problems = max_choices, .replies = options.replies};
        if (!evaluate_task(eval_model, task, problems, task_options, pass_at)) return fail_in("%s", task->name);
        double accuracy = pass_at[task_options.samples - 1]; // any of a problem's replies may be the right one
        json_object_set_new(accuracies, task->name, json_real(accuracy));
    }
    return true;
}

double chatcore_metric(const json_t *accuracies, bool choices_only) {
    double sum = 0;
    int count = 0;
    for (int i = 0; i < CHATCORE_TASK_COUNT; i++) {
        const ChatTask *task = CHATCORE_TASKS[i];
        if (choices_only && task->grading != BY_LETTER) continue;
        const json_t *accuracy = json_object_get(accuracies, task->name);
        if (!accuracy) return NAN;
        sum += (json_number_value(accuracy) - task->chance) / (1 - task->chance);
        count++;
    }
    return sum / count;
}
