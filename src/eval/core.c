#include "eval/core.h"

#include <math.h>

#include "data/downloads.h"
#include "device/hosts.h"
#include "engine/engine.h"
#include "eval/core_prompts.h"
#include "os/progress.h"
#include "os/system.h"

// For each chip, in one call of the engine: enough to fill its batches, and few enough to show progress and to stop.
enum { CPU_ROUND_TOKENS = 1 << 14, ACCELERATOR_ROUND_TOKENS = 1 << 18 };

typedef struct {
    const Model *model;
    const Tokenizer *tokenizer;
    Engine *engine;
    json_t *scores;
} Evaluation;

typedef struct {
    ARRAY(CoreQuestion) questions;
    ARRAY(Scoring) scorings; // they borrow the questions' tokens
} Round;

static void round_free(Round *round) {
    for (size_t i = 0; i < round->questions.count; i++) core_question_free(&round->questions.items[i]);
    free(round->questions.items);
    free(round->scorings.items);
}

// An option that repeats an earlier one must tie with it, whatever the rounding, so it is not scored.
static bool needs_scoring(const CoreQuestion *question, size_t option) {
    const CorePrompt *prompt = &question->options.items[option];
    for (const CorePrompt *other = question->options.items; other < prompt; other++)
        if (other->tokens.count == prompt->tokens.count &&
            !memcmp(other->tokens.items, prompt->tokens.items, prompt->tokens.count * sizeof(int32_t)))
            return false;
    return prompt->first < prompt->tokens.count;
}

// An empty span has no mean. As in upstream, it then wins if it comes first, and never otherwise.
static bool is_right(CoreKind kind, const CoreQuestion *question, const Scoring **next) {
    size_t best = 0;
    double min = NAN;
    for (size_t option = 0; option < question->options.count; option++) {
        if (!needs_scoring(question, option)) continue;
        const Scoring *scoring = (*next)++;
        if (kind == CORE_LANGUAGE_MODELING) return scoring->all_greedy;
        double mean = scoring->nats / (double)(scoring->tokens.count - scoring->first);
        if (option && !(mean < min)) continue;
        best = option;
        min = mean;
    }
    return kind != CORE_LANGUAGE_MODELING && best == question->gold;
}

static bool run_round(const Evaluation *evaluation, const CoreTask *task, const json_t *items, size_t *done,
                      size_t *right) {
    const Model *model = evaluation->model;
    AUTO(round_free) Round round = {0};
    int64_t room = (int64_t)model->device->replicas *
                   (model->device->is_accelerator ? ACCELERATOR_ROUND_TOKENS : CPU_ROUND_TOKENS);
    for (; room > 0 && *done < json_array_size(items); ++*done) {
        PUSH(&round.questions, (CoreQuestion){0});
        CoreQuestion *question = &round.questions.items[round.questions.count - 1];
        if (!core_question(task, items, *done, evaluation->tokenizer, model->config.context, question)) return false;
        for (size_t i = 0; i < question->options.count; i++) {
            CorePrompt prompt = question->options.items[i];
            if (needs_scoring(question, i))
                PUSH(&round.scorings, (Scoring){.tokens = prompt.tokens, .first = prompt.first});
        }
        room -= (int64_t)question->options.items[0].tokens.count;
    }
    if (round.scorings.count && !engine_score(evaluation->engine, round.scorings.items, round.scorings.count))
        return false;
    const Scoring *next = round.scorings.items;
    for (size_t i = 0; i < round.questions.count; i++) *right += is_right(task->kind, &round.questions.items[i], &next);
    return true;
}

static void record(json_t *scores, const char *table, const CoreTask *task, json_t *value) {
    json_object_set_new(json_object_get(scores, table), task->label, value);
}

static bool run_task(const Evaluation *evaluation, const CoreTask *task, const json_t *items) {
    size_t count = json_array_size(items), done = 0, right = 0;
    Progress progress = progress_start(0, (int64_t)count);
    progress.shown = progress.started;
    while (done < count && !lone_host_interrupted(evaluation->model->device)) {
        if (!run_round(evaluation, task, items, &done, &right)) return fail_in("%s", task->label);
        progress_show(&progress, (int64_t)done, "%s, %lld-shot: %zu of %zu right", task->label,
                      (long long)MIN((size_t)task->shots, count - 1), right, done);
    }
    record(evaluation->scores, "results", task, json_real((double)right / (double)count));
    record(evaluation->scores, "right", task, json_integer((json_int_t)right));
    record(evaluation->scores, "items", task, json_integer((json_int_t)count));
    return true;
}

void core_summarize(const CoreTasks *tasks, json_t *scores) {
    const json_t *results = json_object_get(scores, "results");
    json_object_set_new(scores, "centered_results", json_object());
    double mean = 0;
    for (const CoreTask *task = tasks->items; task < tasks->items + tasks->count; task++) {
        const json_t *accuracy = json_object_get(results, task->label);
        if (!accuracy) continue;
        double centered = core_centered(task, json_number_value(accuracy));
        record(scores, "centered_results", task, json_real(centered));
        mean += centered / (double)json_object_size(results);
    }
    json_object_set_new(scores, "mean_centered", json_real(mean));
    json_object_set_new(scores, "core_metric",
                        json_object_size(results) == tasks->count ? json_real(mean) : json_null());
}

static bool check_labels(const CoreTasks *tasks, const char *labels) {
    AUTO(text_free) Text known = {0};
    for (size_t i = 0; i < tasks->count; i++) text_printf(&known, " %s,", tasks->items[i].label);
    AUTO_FREE char *list = format_string("%s", labels);
    for (char *rest = list, *label; (label = strsep(&rest, ","));) {
        AUTO_FREE char *enclosed = format_string(" %s,", label);
        if (!strstr(text_slice(&known).data, enclosed))
            return fail_usage("the bundle has no task \"%s\"; it has%.*s", label, (int)known.count - 1, known.items);
    }
    return true;
}

// Everything is read first, so that a fault in the last file does not show after hours. `items` has them by label.
static bool read_tasks(CoreOptions options, CoreTasks *tasks, json_t *items, json_t *skipped) {
    AUTO_FREE char *downloaded = options.bundle ? NULL : eval_bundle_folder();
    if (!options.bundle && !downloaded) {
        note("Skipping CORE: %s", error_message());
        return true;
    }
    if (!core_tasks_read(options.bundle ? options.bundle : downloaded, tasks) ||
        (options.labels && !check_labels(tasks, options.labels)))
        return false;
    AUTO_FREE char *wanted = options.labels ? format_string(",%s,", options.labels) : NULL;
    for (const CoreTask *task = tasks->items; task < tasks->items + tasks->count; task++) {
        AUTO_FREE char *enclosed = format_string(",%s,", task->label);
        if (wanted && !strstr(wanted, enclosed)) continue;
        if (!is_file(task->path)) {
            note("Skipping %s: %s is not there", task->label, task->path);
            json_array_append_new(skipped, json_string(task->label));
        } else if (json_object_set_new(items, task->label, core_items_read(task, options.max_per_task))) {
            return false;
        }
    }
    return true;
}

// A download may fail on one host alone, and hosts that went on to run different programs would hang.
static bool hosts_agree(Device *device, json_t *items, bool *agree) {
    int32_t count = 0, min, max;
    for (void *at = json_object_iter(items); at; at = json_object_iter_next(items, at))
        count += (int32_t)json_array_size(json_object_iter_value(at));
    if (!hosts_range(device, count, &min, &max)) return false;
    *agree = min == max;
    if (!*agree) note("Skipping CORE: the hosts do not all have the same data");
    return true;
}

bool core_evaluate(const Model *model, const Tokenizer *tokenizer, CoreOptions options, json_t **scores) {
    *scores = NULL;
    AUTO(core_tasks_free) CoreTasks tasks = {0};
    AUTO_JSON json_t *items = json_object();
    AUTO_JSON json_t *found = json_pack("{s:{}, s:{}, s:{}, s:[]}", "results", "right", "items", "skipped");
    bool agree;
    if (!read_tasks(options, &tasks, items, json_object_get(found, "skipped")) ||
        !hosts_agree(model->device, items, &agree))
        return false;
    if (!agree || !json_object_size(items)) return true;
    Evaluation evaluation = {model, tokenizer, engine_new(model, NULL, (EngineOptions){0}), found};
    bool ok = true;
    for (const CoreTask *task = tasks.items; ok && task < tasks.items + tasks.count; task++)
        if (json_object_get(items, task->label)) ok = run_task(&evaluation, task, json_object_get(items, task->label));
    engine_free(evaluation.engine);
    core_summarize(&tasks, found);
    if (ok && !lone_host_interrupted(model->device)) *scores = json_incref(found);
    return ok;
}
