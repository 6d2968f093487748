// Runs CORE: reads the tasks, has the engine score their prompts in rounds, and counts the right answers.
#include "eval/core.h"

#include <math.h>

#include "data/downloads.h"
#include "device/hosts.h"
#include "engine/engine.h"
#include "eval/core_prompts.h"
#include "os/progress.h"
#include "os/system.h"

// The size of a round, for each chip: enough to fill the engine's batches, and small enough to show progress and notice
// Ctrl-C between rounds.
enum { CPU_ROUND_TOKENS = 1 << 14, ACCELERATOR_ROUND_TOKENS = 1 << 18 };

typedef struct {
    const Model *model;
    const Tokenizer *tokenizer;
    Engine *engine;
    json_t *scores;
} Evaluation;

// The questions that go to the engine together.
typedef struct {
    ARRAY(CoreQuestion) questions;
    ARRAY(Scoring) scorings; // one for each option that needs scoring, in order. They borrow the questions' tokens
} Round;

static void round_free(Round *round) {
    for (size_t i = 0; i < round->questions.count; i++) core_question_free(&round->questions.items[i]);
    free(round->questions.items);
    free(round->scorings.items);
}

// ---- Scoring a task ----

static bool have_same_tokens(const CorePrompt *a, const CorePrompt *b) {
    return a->tokens.count == b->tokens.count &&
           !memcmp(a->tokens.items, b->tokens.items, a->tokens.count * sizeof *a->tokens.items);
}

// An option that repeats an earlier one is not scored: it must tie with that one and lose, whatever the rounding.
static bool needs_scoring(const CoreQuestion *question, size_t option) {
    const CorePrompt *prompt = &question->options.items[option];
    for (size_t earlier = 0; earlier < option; earlier++)
        if (have_same_tokens(&question->options.items[earlier], prompt)) return false;
    bool has_scored_tokens = prompt->first < prompt->tokens.count;
    return has_scored_tokens;
}

// Adds the questions from items[first] on, until the round is full or the task ends.
static bool fill_round(Round *round, const Evaluation *evaluation, const CoreTask *task, const json_t *items,
                       size_t first) {
    const Model *model = evaluation->model;
    int64_t tokens_per_chip = model->device->is_accelerator ? ACCELERATOR_ROUND_TOKENS : CPU_ROUND_TOKENS;
    int64_t tokens_left = tokens_per_chip * model->device->replicas;
    for (size_t index = first; index < json_array_size(items) && tokens_left > 0; index++) {
        PUSH(&round->questions, (CoreQuestion){0});
        CoreQuestion *question = &round->questions.items[round->questions.count - 1];
        if (!core_question(task, items, index, evaluation->tokenizer, model->config.context, question)) return false;
        for (size_t option = 0; option < question->options.count; option++) {
            if (!needs_scoring(question, option)) continue;
            const CorePrompt *prompt = &question->options.items[option];
            PUSH(&round->scorings, (Scoring){.tokens = prompt->tokens, .first = prompt->first});
        }
        // One option stands for all, since the engine computes what they have in common only once.
        tokens_left -= (int64_t)question->options.items[0].tokens.count;
    }
    return true;
}

// Takes the question's scorings from the round, starting at `*next_scoring`, and moves that index past them.
static bool is_answered_right(CoreKind kind, const CoreQuestion *question, const Round *round, size_t *next_scoring) {
    // The model's answer is the option with the lowest mean loss. An option with no scored tokens has NaN for that in
    // upstream, where it wins if it comes first, as nothing is less than NaN, and never wins otherwise. So too here.
    size_t best = 0;
    double best_loss = NAN;
    for (size_t option = 0; option < question->options.count; option++) {
        if (!needs_scoring(question, option)) continue;
        const Scoring *scoring = &round->scorings.items[*next_scoring];
        *next_scoring += 1;
        if (kind == CORE_LANGUAGE_MODELING) return scoring->all_greedy;
        double mean_loss = scoring->nats / (double)(scoring->tokens.count - scoring->first);
        if (option == 0 || mean_loss < best_loss) {
            best = option;
            best_loss = mean_loss;
        }
    }
    if (kind == CORE_LANGUAGE_MODELING) return false; // it had no tokens to score
    return best == question->gold;
}

// Scores the next round of items, from items[*done] on, and adds to both counts.
static bool run_round(const Evaluation *evaluation, const CoreTask *task, const json_t *items, size_t *done,
                      size_t *right) {
    AUTO(round_free) Round round = {0};
    if (!fill_round(&round, evaluation, task, items, *done)) return false;
    if (round.scorings.count && !engine_score(evaluation->engine, round.scorings.items, round.scorings.count))
        return false;
    size_t next_scoring = 0;
    for (size_t i = 0; i < round.questions.count; i++)
        if (is_answered_right(task->kind, &round.questions.items[i], &round, &next_scoring)) *right += 1;
    *done += round.questions.count;
    return true;
}

// scores[table][task's label] = value
static void set_score(json_t *scores, const char *table, const CoreTask *task, json_t *value) {
    json_object_set_new(json_object_get(scores, table), task->label, value);
}

static bool run_task(const Evaluation *evaluation, const CoreTask *task, const json_t *items) {
    size_t count = json_array_size(items);
    size_t shots = MIN((size_t)task->shots, count - 1);
    Progress progress = progress_start(0, (int64_t)count);
    progress.shown = progress.started; // a short task needs no progress line before its last
    size_t done = 0;
    size_t right = 0;
    while (done < count && !lone_host_interrupted(evaluation->model->device)) {
        if (!run_round(evaluation, task, items, &done, &right)) return fail_in("%s", task->label);
        progress_show(&progress, (int64_t)done, "%s, %zu-shot: %zu of %zu right", task->label, shots, right, done);
    }
    set_score(evaluation->scores, "results", task, json_real((double)right / (double)count));
    set_score(evaluation->scores, "right", task, json_integer((json_int_t)right));
    set_score(evaluation->scores, "items", task, json_integer((json_int_t)count));
    return true;
}

void core_summarize(const CoreTasks *tasks, json_t *scores) {
    const json_t *results = json_object_get(scores, "results");
    size_t tasks_run = json_object_size(results);
    json_object_set_new(scores, "centered_results", json_object());
    double mean = 0;
    for (size_t i = 0; i < tasks->count; i++) {
        const CoreTask *task = &tasks->items[i];
        const json_t *accuracy = json_object_get(results, task->label);
        if (!accuracy) continue;
        double centered = core_centered(task, json_number_value(accuracy));
        set_score(scores, "centered_results", task, json_real(centered));
        mean += centered / (double)tasks_run;
    }
    json_object_set_new(scores, "mean_centered", json_real(mean));
    json_object_set_new(scores, "core_metric", tasks_run == tasks->count ? json_real(mean) : json_null());
}

// ---- Choosing and reading the tasks ----

// Fails unless each of the comma-separated labels names a task.
static bool check_labels(const CoreTasks *tasks, const char *labels) {
    AUTO(text_free) Text known = {0}; // " first, second, third,"
    for (size_t i = 0; i < tasks->count; i++) text_printf(&known, " %s,", tasks->items[i].label);
    AUTO_FREE char *copy = format_string("%s", labels);
    char *rest = copy;
    while (rest) {
        const char *label = strsep(&rest, ",");
        AUTO_FREE char *entry = format_string(" %s,", label);
        if (!strstr(text_slice(&known).data, entry))
            return fail_usage("the bundle has no task \"%s\"; it has%.*s", label, (int)known.count - 1, known.items);
    }
    return true;
}

// Whether the task is among the comma-separated labels. NULL stands for all.
static bool is_wanted(const CoreTask *task, const char *labels) {
    if (!labels) return true;
    AUTO_FREE char *list = format_string(",%s,", labels);
    AUTO_FREE char *entry = format_string(",%s,", task->label);
    return strstr(list, entry) != NULL;
}

// Every task is read before any is run, so that a fault in the last file does not show only after hours.
static bool read_tasks(CoreOptions options, CoreTasks *tasks, json_t *items_by_label, json_t *skipped) {
    AUTO_FREE char *bundle = options.bundle ? format_string("%s", options.bundle) : eval_bundle_folder();
    if (!bundle) {
        note("Skipping CORE: %s", error_message());
        return true;
    }
    if (!core_tasks_read(bundle, tasks)) return false;
    if (options.labels && !check_labels(tasks, options.labels)) return false;
    for (size_t i = 0; i < tasks->count; i++) {
        const CoreTask *task = &tasks->items[i];
        if (!is_wanted(task, options.labels)) continue;
        if (!is_file(task->path)) {
            note("Skipping %s: %s is not there", task->label, task->path);
            json_array_append_new(skipped, json_string(task->label));
            continue;
        }
        json_t *items = core_items_read(task, options.max_per_task);
        if (!items) return false;
        if (json_object_set_new(items_by_label, task->label, items) != 0) return false;
    }
    return true;
}

// Compares the hosts' numbers of items. A download may fail on one host alone, and hosts that went on to run different
// programs would hang.
static bool compare_hosts(Device *device, json_t *items_by_label, bool *hosts_agree) {
    int32_t count = 0;
    for (void *task = json_object_iter(items_by_label); task; task = json_object_iter_next(items_by_label, task))
        count += (int32_t)json_array_size(json_object_iter_value(task));
    int32_t min, max;
    if (!hosts_range(device, count, &min, &max)) return false;
    *hosts_agree = min == max;
    if (!*hosts_agree) note("Skipping CORE: the hosts do not all have the same data");
    return true;
}

// ---- The whole evaluation ----

static bool run_tasks(const Evaluation *evaluation, const CoreTasks *tasks, const json_t *items_by_label) {
    for (size_t i = 0; i < tasks->count; i++) {
        const json_t *items = json_object_get(items_by_label, tasks->items[i].label);
        if (!items) continue;
        if (!run_task(evaluation, &tasks->items[i], items)) return false;
    }
    return true;
}

bool core_evaluate(const Model *model, const Tokenizer *tokenizer, CoreOptions options, json_t **scores) {
    *scores = NULL;
    AUTO(core_tasks_free) CoreTasks tasks = {0};
    AUTO_JSON json_t *items_by_label = json_object();
    AUTO_JSON json_t *new_scores = json_pack("{s:{}, s:{}, s:{}, s:[]}", "results", "right", "items", "skipped");
    if (!read_tasks(options, &tasks, items_by_label, json_object_get(new_scores, "skipped"))) return false;
    bool hosts_agree;
    if (!compare_hosts(model->device, items_by_label, &hosts_agree)) return false;
    if (!hosts_agree || !json_object_size(items_by_label)) return true;

    Evaluation evaluation = {
        .model = model,
        .tokenizer = tokenizer,
        .engine = engine_new(model, NULL, (EngineOptions){0}),
        .scores = new_scores,
    };
    bool ok = run_tasks(&evaluation, &tasks, items_by_label);
    engine_free(evaluation.engine);
    if (!ok) return false;
    if (lone_host_interrupted(model->device)) return true;
    core_summarize(&tasks, new_scores);
    *scores = json_incref(new_scores);
    return true;
}
