#include "metrics/history.h"

// A summary's members. Those that a run lacks are null.
static const char *const SUMMARY_COLUMNS[] = {"name",
                                              "stage",
                                              "depth",
                                              "model_dim",
                                              "num_params",
                                              "num_scaling_params",
                                              "step",
                                              "num_iterations",
                                              "tokens_trained",
                                              "param_data_ratio",
                                              "train_time_sec",
                                              "tokens_per_second",
                                              "val_bpb",
                                              "core_metric",
                                              "chatcore_metric",
                                              "pass@1",
                                              NULL};

static double number_in(const json_t *object, const char *name) {
    return json_number_value(json_object_get(object, name));
}

static void summarize_metrics(const json_t *lines, json_t *summary) {
    static const char *const latest[][2] = {{"val/bpb", "val_bpb"},
                                            {"core_metric", "core_metric"},
                                            {"chatcore_metric", "chatcore_metric"},
                                            {"pass@1", "pass@1"}};
    double seconds = 0, tokens = 0;
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        seconds += number_in(line, "train/dt");
        tokens += number_in(line, "train/dt") * number_in(line, "train/tok_per_sec");
        json_object_set(summary, "step", json_object_get(line, "step"));
        for (int j = 0; j < COUNT_OF(latest); j++)
            if (json_object_get(line, latest[j][0]))
                json_object_set(summary, latest[j][1], json_object_get(line, latest[j][0]));
    }
    if (seconds <= 0) return;
    json_object_set_new(summary, "train_time_sec", json_from_double(seconds));
    json_object_set_new(summary, "tokens_per_second", json_from_double(tokens / seconds));
    json_object_set_new(summary, "tokens_trained", json_integer((json_int_t)MAX(0, MIN(tokens + 0.5, 0x1p62))));
}

static json_t *summary_of(const json_t *run) {
    const json_t *facts = json_object_get(run, "facts"), *recipe = json_object_get(facts, "recipe");
    const json_t *model = json_object_get(recipe, "model");
    AUTO_JSON json_t *known = json_pack(
        "{s:O, s:O?, s:O?, s:O?, s:O?, s:O?, s:O?}", "name", json_object_get(run, "name"), "stage",
        json_object_get(facts, "stage"), "depth", json_object_get(model, "n_layer"), "model_dim",
        json_object_get(model, "n_embd"), "num_params", json_object_get(facts, "parameters"), "num_scaling_params",
        json_object_get(facts, "scaling_parameters"), "num_iterations", json_object_get(recipe, "num_iterations"));
    summarize_metrics(json_object_get(run, "metrics"), known);
    if (!strcmp(json_text(facts, "stage"), stage_name(STAGE_BASE)))
        json_object_set_new(
            known, "param_data_ratio",
            json_from_double(number_in(known, "tokens_trained") / number_in(facts, "scaling_parameters")));
    json_t *summary = json_object();
    for (const char *const *column = SUMMARY_COLUMNS; *column; column++)
        json_object_set(summary, *column,
                        json_object_get(known, *column) ? json_object_get(known, *column) : json_null());
    return summary;
}

static double rank_of(const json_t *run) {
    const json_t *facts = json_object_get(run, "facts");
    int stage = STAGE_BASE;
    while (stage <= STAGE_RL && strcmp(json_text(facts, "stage"), stage_name(stage)) != 0) stage++;
    return 1e14 * stage + number_in(facts, "parameters");
}

static bool add_run(const char *folder, const char *name, json_t *history) {
    AUTO_FREE char *facts_path = path_join(folder, FACTS_FILE);
    AUTO_JSON json_t *facts = is_file(facts_path) ? json_read_object(facts_path) : json_object();
    if (!facts) return false;
    if (is_file(facts_path) && !json_check_format(facts, METRICS_FORMAT, METRICS_VERSION))
        return fail_in("%s", facts_path);
    AUTO_JSON json_t *metrics = metrics_read(folder, METRICS_FILE);
    AUTO_JSON json_t *scores = metrics ? metrics_read(folder, SCORES_FILE) : NULL;
    if (!scores) return false;
    if (!json_array_size(metrics) && !json_array_size(scores)) return true;
    json_t *run = json_pack("{s:o, s:O, s:O, s:O}", "name", json_from_path(name), "facts", facts, "metrics", metrics,
                            "scores", scores);
    json_object_set_new(run, "summary", summary_of(run));
    size_t at = json_array_size(history);
    while (at && rank_of(json_array_get(history, at - 1)) > rank_of(run)) at--;
    json_array_insert_new(history, at, run);
    return true;
}

static bool add_runs(const char *all, const char *run, json_t *history) {
    AUTO_FREE char *parent = path_join(all, run);
    AUTO(strings_free) Strings names = {0};
    if (is_folder(parent) && !list_folder(parent, &names)) return false;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *folder = path_join(parent, names.items[i]);
        AUTO_FREE char *name = strcmp(run, DEFAULT_RUN) ? path_join(run, names.items[i]) : NULL;
        if (is_folder(folder) && !add_run(folder, name ? name : names.items[i], history)) return false;
    }
    return true;
}

json_t *history_read(const char *run) {
    AUTO_FREE char *all = base_dir_path(METRICS_FOLDER);
    AUTO(strings_free) Strings runs = {0};
    AUTO_JSON json_t *history = json_array();
    if (run) PUSH(&runs, format_string("%s", metrics_run(run).text));
    if (!run && is_folder(all) && !list_folder(all, &runs)) return NULL;
    for (size_t i = 0; i < runs.count; i++)
        if (!add_runs(all, runs.items[i], history)) return NULL;
    if (json_array_size(history)) return json_incref(history);
    return run ? fail_null("%s holds no run named %s", all, run)
               : fail_null("%s holds no metrics: train or evaluate a model first", all);
}

static void add_cell(const json_t *value, Text *table) {
    const char *text = json_string_value(value);
    if (json_is_number(value)) text_printf(table, json_is_real(value) ? "%.7g" : "%.0f", json_number_value(value));
    if (!text) return;
    const char *quote = strpbrk(text, ",\"\r\n") ? "\"" : "";
    text_add(table, quote);
    for (; *text; text++) text_append(table, *text == '"' ? "\"\"" : text, 1 + (*text == '"'));
    text_add(table, quote);
}

void history_as_csv(const json_t *history, Text *table) {
    for (const char *const *column = SUMMARY_COLUMNS; *column; column++)
        text_printf(table, "%s%c", *column, column[1] ? ',' : '\n');
    for (size_t i = 0; i < json_array_size(history); i++)
        for (const char *const *column = SUMMARY_COLUMNS; *column; column++) {
            add_cell(json_object_get(json_object_get(json_array_get(history, i), "summary"), *column), table);
            text_add(table, column[1] ? "," : "\n");
        }
}
