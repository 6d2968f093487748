// Writes a run's metrics as JSON lines, with a copy as TensorBoard events, and reads the lines back.
#include "metrics/metrics.h"

#include <errno.h>
#include <math.h>

#include "metrics/tensorboard.h"
#include "os/progress.h"
#include "os/system.h"

// TensorBoard finds event files by the prefix. The suffix tells ours from any other program's.
#define EVENTS_PREFIX "events.out.tfevents."
#define EVENTS_SUFFIX ".nanochat"

// On a mounted cloud bucket a write takes a good part of a second. So lines are buffered, and a slow write puts the
// next one off for long enough that writing takes at most this share of the time.
static const double MAX_SHARE_OF_TIME = 0.005;
static const double MIN_SECONDS_BETWEEN_WRITES = 2;

struct Metrics {
    char *folder;
    char *events_path;
    json_t *facts;
    int64_t last_kept_step;
    json_t *pending; // the lines that are not written yet
    json_t *samples; // likewise
    bool has_new_facts;
    double next_write;  // by seconds_now
    bool keeps_old_run; // it replaces another run, whose files must stay until the first flush
    bool has_prepared;  // the folder
    bool has_failed;    // so it writes no more
};

// ---- Names ----

RunName metrics_run(const char *run) {
    RunName name = {DEFAULT_RUN};
    bool is_named = run && *run && strcmp(run, "dummy") != 0;
    if (is_named) snprintf(name.text, sizeof name.text, "%s", run);
    if (name.text[0] == '.') name.text[0] = '_'; // or it would be hidden, or ".."
    for (char *at = name.text; *at; at++)
        if (*at == '/') *at = '_';
    return name;
}

char *metrics_name(const char *run, Stage stage, const char *tag) {
    return format_string("%s/%s-%s", metrics_run(run).text, stage_name(stage), tag);
}

static char *folder_of(const char *name) {
    AUTO_FREE char *root = base_dir_path(METRICS_FOLDER);
    return path_join(root, name);
}

// ---- Lines ----

static bool read_lines(FILE *stream, const char *path, json_t *lines) {
    AUTO(text_free) Text text = {0};
    for (;;) {
        if (!read_stream_line(stream, path, &text)) return false;
        if (text.count == 0) return true;
        json_error_t ignored = {0};
        AUTO_JSON json_t *line = json_parse(text_slice(&text), JSON_ALLOW_NUL, &ignored);
        // A process that was killed may have left half a line, which is skipped.
        if (json_is_integer(json_object_get(line, "step"))) json_array_append(lines, line);
    }
}

json_t *metrics_read(const char *folder, const char *file) {
    AUTO_FREE char *path = path_join(folder, file);
    FILE *stream = fopen(path, "rbe");
    if (!stream && errno == ENOENT) return json_array();
    if (!stream) return fail_null("%s: %s", path, strerror(errno));
    AUTO_JSON json_t *lines = json_array();
    bool ok = read_lines(stream, path, lines);
    fclose(stream);
    return ok ? json_incref(lines) : NULL;
}

static json_t *new_line(int64_t step, const json_t *members) {
    json_t *line = json_pack("{s:I, s:f}", "step", (json_int_t)step, "time", calendar_seconds());
    json_object_update(line, (json_t *)members);
    return line;
}

static void print_line(const json_t *line, Text *text) {
    AUTO_FREE char *dumped = json_dumps(line, JSON_REAL_PRECISION(13)); // enough for the time in milliseconds
    text_printf(text, "%s\n", dumped);
}

static void print_event(const json_t *line, Text *events) {
    AUTO_JSON json_t *scalars = json_copy((json_t *)line);
    json_object_del(scalars, "step");
    json_object_del(scalars, "time");
    events_add(events, json_number_value(json_object_get(line, "time")), line_step(line), scalars);
}

// ---- During training ----

// Drops the file's lines after last_kept_step. `events`, if not NULL, gets those that stay.
static bool rewind_file(const Metrics *metrics, const char *file, Text *events) {
    AUTO_FREE char *path = path_join(metrics->folder, file);
    AUTO_JSON json_t *lines = metrics_read(metrics->folder, file);
    if (!lines) return false;
    if (!is_file(path)) return true;
    AUTO(text_free) Text kept = {0};
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        if (line_step(line) > metrics->last_kept_step) continue;
        print_line(line, &kept);
        if (events) print_event(line, events);
    }
    return write_file(path, text_slice(&kept));
}

static bool has_event_file(const char *folder) {
    AUTO(strings_free) Strings names = {0};
    if (!list_folder(folder, &names)) return false;
    for (size_t i = 0; i < names.count; i++)
        if (starts_with(names.items[i], EVENTS_PREFIX) && ends_with(names.items[i], EVENTS_SUFFIX)) return true;
    return false;
}

static bool save_facts(Metrics *metrics) {
    AUTO_FREE char *path = path_join(metrics->folder, FACTS_FILE);
    metrics->has_new_facts = false;
    return json_save(path, metrics->facts);
}

// Brings the folder to the state that this start goes on from.
static bool prepare_folder(Metrics *metrics) {
    remove_partial_files(metrics->folder);
    if (!save_facts(metrics)) return false;
    if (!rewind_file(metrics, SAMPLES_FILE, NULL)) return false;

    // A run that only resumes will reach the same weights again, so its later steps' scores still hold.
    bool drops_scores = metrics->keeps_old_run || metrics->last_kept_step < 0;
    if (drops_scores && !rewind_file(metrics, SCORES_FILE, NULL)) return false;

    // Earlier event files stay, since a TensorBoard whose file is deleted stops following the run. They have every step
    // up to the save. If they are gone, the new one gets those steps from the lines.
    bool follows_events = has_event_file(metrics->folder);
    AUTO(text_free) Text events = {0};
    events_begin(&events, calendar_seconds(), follows_events ? metrics->last_kept_step + 1 : 0);
    if (!rewind_file(metrics, METRICS_FILE, follows_events ? NULL : &events)) return false;
    metrics->events_path = format_string("%s/" EVENTS_PREFIX "%.6f" EVENTS_SUFFIX, metrics->folder, calendar_seconds());
    return write_file(metrics->events_path, text_slice(&events));
}

static bool write_samples(const Metrics *metrics) {
    AUTO(text_free) Text text = {0};
    for (size_t i = 0; i < json_array_size(metrics->samples); i++)
        print_line(json_array_get(metrics->samples, i), &text);
    AUTO_FREE char *path = path_join(metrics->folder, SAMPLES_FILE);
    return !text.count || append_file(path, text_slice(&text));
}

static bool write_pending(Metrics *metrics) {
    if (metrics->has_new_facts && !save_facts(metrics)) return false;
    if (!write_samples(metrics)) return false;
    if (json_array_size(metrics->pending) == 0) return true;
    AUTO(text_free) Text text = {0};
    AUTO(text_free) Text events = {0};
    for (size_t i = 0; i < json_array_size(metrics->pending); i++) {
        const json_t *line = json_array_get(metrics->pending, i);
        print_line(line, &text);
        print_event(line, &events);
    }
    AUTO_FREE char *path = path_join(metrics->folder, METRICS_FILE);
    return append_file(path, text_slice(&text)) && append_file(metrics->events_path, text_slice(&events));
}

Metrics *metrics_open(const char *name, const json_t *facts, int64_t last_kept_step, bool replaces) {
    Metrics *metrics = NEW(Metrics, 1);
    *metrics = (Metrics){
        .folder = folder_of(name),
        .facts = json_pack("{s:s, s:i}", "format", METRICS_FORMAT, "version", METRICS_VERSION),
        .last_kept_step = last_kept_step,
        .pending = json_array(),
        .samples = json_array(),
        .keeps_old_run = replaces,
    };
    json_object_update(metrics->facts, (json_t *)facts);
    return metrics;
}

void metrics_flush(Metrics *metrics) {
    if (!metrics || metrics->has_failed) return;
    if (!metrics->has_prepared) metrics->has_prepared = prepare_folder(metrics);
    metrics->keeps_old_run = false;

    double started = seconds_now();
    if (!metrics->has_prepared || !write_pending(metrics)) {
        metrics->has_failed = true;
        note("No more metrics will be written: %s", error_message());
    }
    json_array_clear(metrics->pending);
    json_array_clear(metrics->samples);
    double seconds = seconds_now() - started;
    metrics->next_write = started + fmax(MIN_SECONDS_BETWEEN_WRITES, seconds / MAX_SHARE_OF_TIME);
}

void metrics_add(Metrics *metrics, int64_t step, const json_t *values) {
    if (!metrics || metrics->has_failed || json_object_size(values) == 0) return;
    json_array_append_new(metrics->pending, new_line(step, values));
    if (!metrics->keeps_old_run && seconds_now() >= metrics->next_write) metrics_flush(metrics);
}

void metrics_add_samples(Metrics *metrics, int64_t step, const json_t *samples) {
    if (!metrics || metrics->has_failed) return;
    AUTO_JSON json_t *members = json_pack("{s:O}", "samples", samples);
    json_array_append_new(metrics->samples, new_line(step, members));
}

void metrics_set_recipe(Metrics *metrics, const json_t *recipe) {
    if (!metrics) return;
    json_object_set(metrics->facts, "recipe", (json_t *)recipe);
    metrics->has_new_facts = true;
}

void metrics_close(Metrics *metrics) {
    if (!metrics) return;
    // The run may be closing because of an error, which a failed flush must not replace. That error's message already
    // has errno's reason, and ERROR_SYSTEM would add it again.
    AUTO_FREE char *error = format_string("%s", error_message());
    ErrorKind kind = error_kind() == ERROR_SYSTEM ? ERROR_FAILURE : error_kind();
    bool has_unwritten = json_array_size(metrics->pending) > 0 || json_array_size(metrics->samples) > 0;
    if (!metrics->keeps_old_run && has_unwritten) metrics_flush(metrics);
    error_set(kind, "%s", error);

    json_decref(metrics->facts);
    json_decref(metrics->pending);
    json_decref(metrics->samples);
    free(metrics->events_path);
    free(metrics->folder);
    free(metrics);
}

// ---- Scores ----

// Exactly two parts, and neither starts with a dot. A checkpoint can come from anywhere, and its metadata must not lead
// us to write outside the metrics folder.
static bool is_safe_name(const char *name) {
    const char *slash = strchr(name, '/');
    if (!slash || slash == name) return false;
    const char *second_part = slash + 1;
    return name[0] != '.' && second_part[0] != '.' && !strchr(second_part, '/');
}

// For a model that was not trained here.
static char *name_from_path(const char *checkpoint_path) {
    AUTO_FREE char *resolved = realpath(checkpoint_path, NULL);
    const char *path = resolved ? resolved : checkpoint_path;
    AUTO_FREE char *folder = is_folder(path) ? format_string("%s", path) : path_folder(path);
    AUTO_FREE char *parent = path_folder(folder);

    // Upstream's layout, such as base_checkpoints/<tag>.
    for (Stage stage = STAGE_BASE; stage < STAGE_COUNT; stage++)
        if (strcmp(path_name(parent), stage_folder_name(stage)) == 0)
            return metrics_name(NULL, stage, path_name(folder));

    // Hugging Face's cache has <repository>/snapshots/<commit>, and the repository makes the better name.
    bool is_snapshot = strcmp(path_name(parent), "snapshots") == 0;
    AUTO_FREE char *repository = path_folder(parent);
    return format_string(DEFAULT_RUN "/model-%s", path_name(is_snapshot ? repository : folder));
}

static char *name_of_checkpoint(const Checkpoint *checkpoint) {
    const char *recorded = json_text(checkpoint->meta, "metrics");
    return is_safe_name(recorded) ? format_string("%s", recorded) : name_from_path(checkpoint->path);
}

void record_scores(const Checkpoint *checkpoint, const json_t *scores, const char *remark) {
    record_scores_with(checkpoint, scores, remark, NULL);
}

void record_scores_with(const Checkpoint *checkpoint, const json_t *scores, const char *remark,
                        const json_t *examples) {
    if (json_object_size(scores) == 0) return;
    AUTO_JSON json_t *members =
        json_pack("{s:O, s:s*, s:O*}", "scores", scores, "remark", remark, "examples", examples);
    AUTO_JSON json_t *line = new_line(line_step(checkpoint->meta), members);
    AUTO(text_free) Text text = {0};
    print_line(line, &text);

    AUTO_FREE char *name = name_of_checkpoint(checkpoint);
    AUTO_FREE char *folder = folder_of(name);
    AUTO_FREE char *path = path_join(folder, SCORES_FILE);
    if (!make_folders(folder) || !append_file(path, text_slice(&text)))
        note("The scores are not kept for the report: %s", error_message());
}
