#include "eval/chatcore.h"

#include <math.h>

#include "data/downloads.h"
#include "device/hosts.h"
#include "eval/sandbox.h"
#include "os/progress.h"

const ChatTask *const CHATCORE_TASKS[CHATCORE_TASK_COUNT] = {&ARC_EASY, &ARC_CHALLENGE, &MMLU, &GSM8K, &HUMAN_EVAL};

bool chatcore_add(ChatCore *chatcore, int task, bool is_required, Device *device) {
    const ChatTask *source = CHATCORE_TASKS[task];
    AUTO(strings_free) Strings files = {0};
    AUTO_JSON json_t *problems = json_array();
    bool is_here = task_files(source->repo, source->subset, "test", &files) &&
                   (source->grading != BY_TEST || sandbox_check()) &&
                   problems_read(source, &files, TASK_SEED, problems);
    AUTO_FREE char *cause = format_string("%s", is_here ? "another host cannot run it" : error_message());
    bool is_everywhere;
    if (!hosts_all(device, is_here, &is_everywhere)) return false;
    if (!is_everywhere && is_required) return fail("%s: %s", source->name, cause);
    if (!is_everywhere) note("Skipping %s: %s", source->name, cause);
    if (is_everywhere && !chatcore->problems[task]) chatcore->problems[task] = json_incref(problems);
    return true;
}

void chatcore_free(ChatCore *chatcore) {
    for (int i = 0; i < CHATCORE_TASK_COUNT; i++) json_decref(chatcore->problems[i]);
}

bool chatcore_run(const ChatCore *chatcore, EvalModel eval_model, TaskEvalOptions options, int64_t max_choices,
                  json_t *accuracies) {
    AUTO_FREE double *pass_at = NEW(double, options.samples);
    for (int i = 0; i < CHATCORE_TASK_COUNT; i++) {
        const ChatTask *task = CHATCORE_TASKS[i];
        TaskEvalOptions own = options;
        if (task->grading == BY_LETTER) own = (TaskEvalOptions){.samples = 1, .max_problems = max_choices};
        if (!chatcore->problems[i]) continue;
        if (!evaluate_task(eval_model, task, chatcore->problems[i], own, pass_at)) return fail_in("%s", task->name);
        json_object_set_new(accuracies, task->name, json_real(pass_at[own.samples - 1]));
    }
    return true;
}

double chatcore_metric(const json_t *accuracies, bool choices_only) {
    double sum = 0, count = 0;
    for (int i = 0; i < CHATCORE_TASK_COUNT; i++) {
        const ChatTask *task = CHATCORE_TASKS[i];
        const json_t *accuracy = json_object_get(accuracies, task->name);
        if (choices_only && task->grading != BY_LETTER) continue;
        sum += accuracy ? (json_number_value(accuracy) - task->chance) / (1 - task->chance) : NAN;
        count++;
    }
    return sum / count;
}
