// Names the files of checkpoints, lists them, and finds the one that a command means.
#include "checkpoint/layout.h"

#include <ctype.h>
#include <sys/stat.h>

#include "checkpoint/adapter.h"
#include "checkpoint/download.h"
#include "checkpoint/transformers.h"
#include "net/hub.h"

static const struct {
    const char *name, *folder, *command;
} STAGES[] = {
    [STAGE_BASE] = {"base", "base_checkpoints", "base-train"},
    [STAGE_SFT] = {"sft", "chatsft_checkpoints", "chat-sft"},
    [STAGE_DPO] = {"dpo", "chatdpo_checkpoints", "chat-dpo"},
    [STAGE_RL] = {"rl", "chatrl_checkpoints", "chat-rl"},
};

const char *stage_name(Stage stage) { return STAGES[stage].name; }

const char *stage_folder_name(Stage stage) { return STAGES[stage].folder; }

char *stage_folder(Stage stage, const char *tag) {
    AUTO_FREE char *folder = base_dir_path(STAGES[stage].folder);
    return path_join(folder, tag);
}

char *step_path(const char *folder, const char *part, int64_t step, const char *ending) {
    AUTO_FREE char *name = format_string("%s_%06lld.%s", part, (long long)step, ending);
    return path_join(folder, name);
}

// Returns the path if a file is there. If not, frees it and returns NULL.
static char *if_file(char *path) {
    if (is_file(path)) return path;
    free(path);
    return NULL;
}

char *step_weights_path(const char *folder, int64_t step) {
    char *ours = if_file(step_path(folder, "model", step, "safetensors"));
    return ours ? ours : if_file(step_path(folder, "model", step, "pt"));
}

// The number in <prefix><digits><suffix>, or -1.
static int32_t number_between(const char *name, const char *prefix, const char *suffix) {
    if (!starts_with(name, prefix) || !isdigit((unsigned char)name[strlen(prefix)])) return -1;
    char *rest;
    long number = strtol(name + strlen(prefix), &rest, 10);
    return !strcmp(rest, suffix) && number <= INT32_MAX ? (int32_t)number : -1;
}

static int compare_steps(const void *a, const void *b) { return *(const int32_t *)a - *(const int32_t *)b; }

bool list_steps_of(const char *folder, const char *part, const char *ending, Ints *steps) {
    AUTO(strings_free) Strings names = {0};
    AUTO_FREE char *prefix = format_string("%s_", part);
    AUTO_FREE char *suffix = format_string(".%s", ending);
    if (is_folder(folder) && !list_folder(folder, &names)) return false;
    for (size_t i = 0; i < names.count; i++) {
        int32_t step = number_between(names.items[i], prefix, suffix);
        if (step >= 0) PUSH(steps, step);
    }
    if (steps->count) qsort(steps->items, steps->count, sizeof *steps->items, compare_steps);
    return true;
}

bool list_steps(const char *folder, Ints *steps) {
    AUTO(ints_free) Ints described = {0};
    if (!list_steps_of(folder, "meta", "json", &described)) return false;
    for (size_t i = 0; i < described.count; i++) {
        AUTO_FREE char *weights = step_weights_path(folder, described.items[i]);
        if (weights) PUSH(steps, described.items[i]);
    }
    return true;
}

// The runs that have a checkpoint, in a folder that is laid out like the base directory.
static bool list_runs(const char *root, Strings *runs) {
    for (Stage stage = STAGE_BASE; stage < STAGE_COUNT; stage++) {
        AUTO_FREE char *parent = path_join(root, STAGES[stage].folder);
        AUTO(strings_free) Strings tags = {0};
        if (is_folder(parent) && !list_folder(parent, &tags)) return false;
        for (size_t i = 0; i < tags.count; i++) {
            AUTO_FREE char *run = path_join(parent, tags.items[i]);
            AUTO(ints_free) Ints steps = {0};
            if (!list_steps(run, &steps)) return false;
            if (steps.count) PUSH(runs, format_string("%s", run));
        }
    }
    return true;
}

static char *refuse_gguf(const char *path) {
    return fail_null("%s is a GGUF file, which is for llama.cpp and Ollama: here, name the model that it was made from",
                     path);
}

static bool is_gguf_file(const char *path) {
    char magic[5] = "";
    FILE *file = fopen(path, "rbe");
    if (!file) return false;
    bool found = fread(magic, 1, 4, file) == 4 && !strcmp(magic, "GGUF");
    fclose(file);
    return found;
}

static char *refuse_folder(const char *folder) {
    AUTO(strings_free) Strings names = {0};
    if (!list_folder(folder, &names)) return NULL;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        if (ends_with(path, ".gguf")) return refuse_gguf(path);
    }
    return fail_null("%s holds no checkpoint: no config.json, and no model_<step> with its meta_<step>.json", folder);
}

// A model in a folder of its own has no steps: Transformers', an adapter, a lone one of upstream's, or a quantized one
// of ours. NULL if it is none of those.
static char *find_without_steps(const char *folder) {
    AUTO_FREE char *config = path_join(folder, TRANSFORMERS_CONFIG_FILE);
    if (is_file(config) || has_adapter(folder)) return format_string("%s", folder);
    char *weights = if_file(path_join(folder, "model.pt"));
    AUTO_FREE char *meta = path_join(folder, "meta.json");
    if (!weights && is_file(meta)) weights = if_file(path_join(folder, QUANTIZED_WEIGHTS_FILE));
    return weights;
}

// The folder of the run that `folder` holds, as one that `export --format upstream` wrote does.
static char *only_run_in(const char *folder) {
    AUTO(strings_free) Strings runs = {0};
    if (!list_runs(folder, &runs)) return NULL;
    if (runs.count == 0) return refuse_folder(folder);
    if (runs.count == 1) return format_string("%s", runs.items[0]);
    return fail_null("%s holds %zu models: name one, such as %s or %s", folder, runs.count, runs.items[0],
                     runs.items[runs.count - 1]);
}

static char *find_in_folder(const char *folder, int64_t step) {
    if (!is_folder(folder)) return fail_null("there is no model at %s", folder);
    AUTO(ints_free) Ints steps = {0};
    if (!list_steps(folder, &steps)) return NULL;
    if (steps.count) {
        int32_t last = steps.items[steps.count - 1];
        char *path = step_weights_path(folder, step < 0 ? last : step);
        return path ? path : fail_null("%s has no step %lld; its last is %d", folder, (long long)step, last);
    }
    char *alone = find_without_steps(folder);
    if (alone) return alone;
    AUTO_FREE char *run = only_run_in(folder);
    return run ? find_in_folder(run, step) : NULL;
}

// Upstream's rule for the default run: the deepest of the tags d<depth>, or if there are none the most recently saved.
// So a rank is a time in seconds, and a depth counts from beyond all times. False if the run has no checkpoint.
static bool rank_run(const char *parent, const char *tag, double *rank) {
    static const double BEYOND_ALL_TIMES = 1e12;
    AUTO_FREE char *folder = path_join(parent, tag);
    AUTO(ints_free) Ints steps = {0};
    if (!list_steps(folder, &steps) || !steps.count) return false;
    // The time is a file's, since a mounted bucket keeps none for folders.
    AUTO_FREE char *last = step_path(folder, "meta", steps.items[steps.count - 1], "json");
    struct stat status;
    if (stat(last, &status) != 0) return false;
    double saved_at = (double)status.st_mtim.tv_sec + 1e-9 * (double)status.st_mtim.tv_nsec;
    int32_t depth = number_between(tag, "d", "");
    *rank = depth >= 0 ? BEYOND_ALL_TIMES + depth : saved_at;
    return true;
}

static char *default_folder(Stage stage) {
    AUTO_FREE char *parent = base_dir_path(STAGES[stage].folder);
    AUTO(strings_free) Strings tags = {0};
    if (is_folder(parent) && !list_folder(parent, &tags)) return NULL;
    const char *best = NULL;
    double best_rank = 0;
    for (size_t i = 0; i < tags.count; i++) {
        double rank;
        if (!rank_run(parent, tags.items[i], &rank)) continue;
        if (best && rank <= best_rank) continue;
        best = tags.items[i];
        best_rank = rank;
    }
    if (best) return path_join(parent, best);
    return fail_null("%s holds no model: make one with `nanochat %s`, or pass --model", parent, STAGES[stage].command);
}

static char *chosen_folder(ModelChoice choice) {
    if (!choice.path) return choice.tag ? stage_folder(choice.stage, choice.tag) : default_folder(choice.stage);
    bool is_remote = is_hub_name(choice.path) && file_size(choice.path) < 0;
    return is_remote ? download_model(choice.path) : format_string("%s", choice.path);
}

char *find_weights(ModelChoice choice) {
    if (choice.path && is_file(choice.path))
        return is_gguf_file(choice.path) ? refuse_gguf(choice.path) : format_string("%s", choice.path);
    AUTO_FREE char *folder = chosen_folder(choice);
    return folder ? find_in_folder(folder, choice.step) : NULL;
}
