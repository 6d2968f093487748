// Collects the runs' folders into one JSON array, and prints its summaries as CSV.
#include "metrics/history.h"

#include "formats/record_writer.h"

// ---- A run's summary ----

// Every summary has all of these, in this order, with null for those that its run lacks.
// clang-format off
static const char *const SUMMARY_COLUMNS[] = {
    "name", "stage", "depth", "model_dim", "num_params", "num_scaling_params", "step", "num_iterations",
    "tokens_trained", "param_data_ratio", "train_time_sec", "tokens_per_second", "val_bpb", "core_metric",
    "chatcore_metric", "pass@1", NULL};
// clang-format on

// The columns that hold a metric's last value.
static const struct {
    const char *metric, *column;
} LATEST[] = {
    {"step", "step"},
    {"val/bpb", "val_bpb"},
    {"core_metric", "core_metric"},
    {"chatcore_metric", "chatcore_metric"},
    {"pass@1", "pass@1"},
};

static double number_in(const json_t *object, const char *name) { // 0 if it has none
    return json_number_value(json_object_get(object, name));
}

static bool is_of_stage(const json_t *facts, Stage stage) {
    return strcmp(json_text(facts, "stage"), stage_name(stage)) == 0;
}

// Does nothing if `from` lacks the member.
static void copy_member(json_t *summary, const char *column, const json_t *from, const char *member) {
    json_t *value = json_object_get(from, member);
    if (value) json_object_set(summary, column, value);
}

static void summarize_facts(const json_t *facts, json_t *summary) {
    const json_t *recipe = json_object_get(facts, "recipe");
    const json_t *model = json_object_get(recipe, "model");
    copy_member(summary, "stage", facts, "stage");
    copy_member(summary, "depth", model, "n_layer");
    copy_member(summary, "model_dim", model, "n_embd");
    copy_member(summary, "num_params", facts, "parameters");
    copy_member(summary, "num_scaling_params", facts, "scaling_parameters");
    copy_member(summary, "num_iterations", recipe, "num_iterations");
}

static void summarize_metrics(const json_t *lines, json_t *summary) {
    double seconds = 0;
    double tokens = 0;
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        double step_seconds = number_in(line, "train/dt");
        seconds += step_seconds;
        tokens += step_seconds * number_in(line, "train/tok_per_sec");
        for (int j = 0; j < COUNT_OF(LATEST); j++) copy_member(summary, LATEST[j].column, line, LATEST[j].metric);
    }
    if (seconds <= 0) return;
    json_object_set_new(summary, "train_time_sec", json_from_double(seconds));
    json_object_set_new(summary, "tokens_per_second", json_from_double(tokens / seconds));
    double rounded = MAX(0, MIN(tokens + 0.5, 0x1p62)); // so that it fits an integer, whatever the file holds
    json_object_set_new(summary, "tokens_trained", json_integer((json_int_t)rounded));
}

static json_t *summary_of(const json_t *run) {
    json_t *summary = json_object();
    for (int i = 0; SUMMARY_COLUMNS[i]; i++) json_object_set_new(summary, SUMMARY_COLUMNS[i], json_null());
    const json_t *facts = json_object_get(run, "facts");
    copy_member(summary, "name", run, "name");
    summarize_facts(facts, summary);
    summarize_metrics(json_object_get(run, "metrics"), summary);
    if (is_of_stage(facts, STAGE_BASE)) {
        double tokens_per_parameter = number_in(summary, "tokens_trained") / number_in(facts, "scaling_parameters");
        json_object_set_new(summary, "param_data_ratio", json_from_double(tokens_per_parameter));
    }
    return summary;
}

// ---- Reading the folders ----

// By stage, and then by size. A model that was only evaluated here has no stage, and comes last.
static double sort_key(const json_t *run) {
    const double more_than_any_size = 1e14;
    const json_t *facts = json_object_get(run, "facts");
    int stage = STAGE_BASE;
    while (stage < STAGE_COUNT && !is_of_stage(facts, stage)) stage++;
    return more_than_any_size * stage + number_in(facts, "parameters");
}

static void insert_sorted(json_t *history, json_t *run) { // takes over the run
    size_t at = json_array_size(history);
    while (at > 0 && sort_key(json_array_get(history, at - 1)) > sort_key(run)) at--;
    json_array_insert_new(history, at, run);
}

// An empty object if there is no run.json, as for a model that was only evaluated here.
static json_t *read_facts(const char *folder) {
    AUTO_FREE char *path = path_join(folder, FACTS_FILE);
    if (!is_file(path)) return json_object();
    AUTO_JSON json_t *facts = json_read_object(path);
    if (!facts) return NULL;
    if (!json_check_format(facts, METRICS_FORMAT, METRICS_VERSION)) {
        fail_in("%s", path);
        return NULL;
    }
    return json_incref(facts);
}

static bool add_folder(const char *folder, const char *name, json_t *history) {
    AUTO_JSON json_t *facts = read_facts(folder);
    if (!facts) return false;
    AUTO_JSON json_t *metrics = metrics_read(folder, METRICS_FILE);
    if (!metrics) return false;
    AUTO_JSON json_t *scores = metrics_read(folder, SCORES_FILE);
    if (!scores) return false;
    AUTO_JSON json_t *samples = metrics_read(folder, SAMPLES_FILE);
    if (!samples) return false;
    if (json_array_size(metrics) == 0 && json_array_size(scores) == 0) return true;

    json_t *run = json_object();
    json_object_set_new(run, "name", json_from_path(name));
    json_object_set(run, "facts", facts);
    json_object_set(run, "metrics", metrics);
    json_object_set(run, "scores", scores);
    json_object_set(run, "samples", samples);
    json_object_set_new(run, "summary", summary_of(run));
    insert_sorted(history, run);
    return true;
}

// Adds every <root>/<run_name>/<stage>-<tag>. The default run's name is left out of its entries' names.
static bool add_folders_of_run(const char *root, const char *run_name, json_t *history) {
    AUTO_FREE char *parent = path_join(root, run_name);
    if (!is_folder(parent)) return true;
    AUTO(strings_free) Strings names = {0};
    if (!list_folder(parent, &names)) return false;
    bool is_default = strcmp(run_name, DEFAULT_RUN) == 0;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *folder = path_join(parent, names.items[i]);
        if (!is_folder(folder)) continue;
        AUTO_FREE char *full_name = path_join(run_name, names.items[i]);
        if (!add_folder(folder, is_default ? names.items[i] : full_name, history)) return false;
    }
    return true;
}

json_t *history_read(const char *run) {
    AUTO_FREE char *root = base_dir_path(METRICS_FOLDER);
    AUTO(strings_free) Strings run_names = {0};
    if (run) {
        PUSH(&run_names, format_string("%s", metrics_run(run).text));
    } else if (is_folder(root)) {
        if (!list_folder(root, &run_names)) return NULL;
    }
    AUTO_JSON json_t *history = json_array();
    for (size_t i = 0; i < run_names.count; i++)
        if (!add_folders_of_run(root, run_names.items[i], history)) return NULL;

    if (json_array_size(history) > 0) return json_incref(history);
    if (run) return fail_null("%s holds no run named %s", root, run);
    return fail_null("%s holds no metrics: train or evaluate a model first", root);
}

// ---- CSV ----

bool history_save_csv(const json_t *history, const char *path) {
    AUTO(record_writer_close) RecordWriter writer = {0};
    if (!record_writer_open_csv(&writer, path, SUMMARY_COLUMNS)) return false;
    for (size_t i = 0; i < json_array_size(history); i++)
        record_writer_add(&writer, json_object_get(json_array_get(history, i), "summary"));
    return record_writer_commit(&writer);
}
