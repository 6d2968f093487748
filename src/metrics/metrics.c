#include "metrics/metrics.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "metrics/tensorboard.h"
#include "os/progress.h"
#include "os/system.h"

#define EVENTS_PREFIX "events.out.tfevents."

// In a bucket each write takes a good part of a second, so they are spaced by how long the last one took.
static const double MIN_SECONDS_BETWEEN_WRITES = 2, MAX_TIME_IN_WRITES = 0.005;

struct Metrics {
    char *folder, *events_path;
    json_t *facts;
    int64_t last_kept;
    json_t *pending; // lines
    bool waits, has_begun, has_failed;
    double next_write;
};

RunName metrics_run(const char *run) {
    RunName name = {DEFAULT_RUN};
    if (run && *run && strcmp(run, "dummy") != 0) snprintf(name.text, sizeof name.text, "%s", run);
    for (char *at = name.text; *at; at++)
        if (*at == '/' || (*at == '.' && at == name.text)) *at = '_';
    return name;
}

char *metrics_name(const char *run, Stage stage, const char *tag) {
    return format_string("%s/%s-%s", metrics_run(run).text, stage_name(stage), tag);
}

static char *folder_of(const char *name) {
    AUTO_FREE char *all = base_dir_path(METRICS_FOLDER);
    return path_join(all, name);
}

json_t *metrics_read(const char *folder, const char *file) {
    AUTO_FREE char *path = path_join(folder, file);
    FILE *stream = fopen(path, "rbe");
    if (!stream && errno != ENOENT) return fail_null("%s: %s", path, strerror(errno));
    if (!stream) return json_array();
    AUTO_JSON json_t *lines = json_array();
    AUTO(text_free) Text text = {0};
    bool ok;
    while ((ok = read_stream_line(stream, path, &text)) && text.count) {
        AUTO_JSON json_t *line = json_parse(text_slice(&text), 0, &(json_error_t){0});
        if (json_is_integer(json_object_get(line, "step"))) json_array_append(lines, line); // else a kill cut it short
    }
    fclose(stream);
    return ok ? json_incref(lines) : NULL;
}

static void add_lines(const json_t *lines, int64_t last_step, Text *text, Text *events) {
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        if (line_step(line) > last_step) continue;
        AUTO_FREE char *dumped = json_dumps(line, JSON_REAL_PRECISION(13));
        text_printf(text, "%s\n", dumped);
        if (!events) continue;
        AUTO_JSON json_t *metrics = json_copy((json_t *)line);
        json_object_del(metrics, "step");
        json_object_del(metrics, "time");
        events_add(events, json_number_value(json_object_get(line, "time")), line_step(line), metrics);
    }
}

static bool rewind_file(const Metrics *metrics, const char *file, Text *events) {
    AUTO_FREE char *path = path_join(metrics->folder, file);
    AUTO_JSON json_t *lines = metrics_read(metrics->folder, file);
    AUTO(text_free) Text kept = {0};
    add_lines(lines, metrics->last_kept, &kept, events);
    return lines && (!is_file(path) || write_file(path, text_slice(&kept)));
}

// The events are made anew from the lines, so the two agree wherever an earlier start was killed.
static bool begin(Metrics *metrics) {
    AUTO_FREE char *facts_path = path_join(metrics->folder, FACTS_FILE);
    AUTO(strings_free) Strings names = {0};
    AUTO(text_free) Text events = {0};
    bool drops_scores = metrics->waits || metrics->last_kept < 0; // else later steps come out the same again
    remove_partial_files(metrics->folder);
    events_begin(&events, calendar_seconds());
    if (!json_save(facts_path, metrics->facts) || (drops_scores && !rewind_file(metrics, SCORES_FILE, NULL)) ||
        !rewind_file(metrics, METRICS_FILE, &events) || !list_folder(metrics->folder, &names))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(metrics->folder, names.items[i]);
        if (starts_with(names.items[i], EVENTS_PREFIX) && ends_with(path, ".nanochat")) unlink(path);
    }
    metrics->events_path = format_string("%s/" EVENTS_PREFIX "%.6f.nanochat", metrics->folder, calendar_seconds());
    return metrics->has_begun = write_file(metrics->events_path, text_slice(&events));
}

static bool write_pending(Metrics *metrics) {
    AUTO_FREE char *path = path_join(metrics->folder, METRICS_FILE);
    AUTO(text_free) Text text = {0};
    AUTO(text_free) Text events = {0};
    add_lines(metrics->pending, INT64_MAX, &text, &events);
    return !text.count ||
           (append_file(path, text_slice(&text)) && append_file(metrics->events_path, text_slice(&events)));
}

void metrics_flush(Metrics *metrics) {
    if (!metrics || metrics->has_failed) return;
    bool ok = metrics->has_begun || begin(metrics);
    metrics->waits = false;
    double started = seconds_now();
    metrics->has_failed = !ok || !write_pending(metrics);
    if (metrics->has_failed) note("No more metrics will be written: %s", error_message());
    json_array_clear(metrics->pending);
    metrics->next_write = started + fmax(MIN_SECONDS_BETWEEN_WRITES, (seconds_now() - started) / MAX_TIME_IN_WRITES);
}

Metrics *metrics_open(const char *name, const json_t *facts, int64_t last_kept, bool waits) {
    Metrics *metrics = NEW(Metrics, 1);
    *metrics = (Metrics){.folder = folder_of(name),
                         .facts = json_pack("{s:s, s:i}", "format", METRICS_FORMAT, "version", METRICS_VERSION),
                         .last_kept = last_kept,
                         .pending = json_array(),
                         .waits = waits};
    json_object_update(metrics->facts, (json_t *)facts);
    return metrics;
}

static json_t *new_line(int64_t step, const json_t *members) {
    json_t *line = json_pack("{s:I, s:f}", "step", (json_int_t)step, "time", calendar_seconds());
    json_object_update(line, (json_t *)members);
    return line;
}

void metrics_add(Metrics *metrics, int64_t step, const json_t *values) {
    if (!metrics || metrics->has_failed || !json_object_size(values)) return;
    json_array_append_new(metrics->pending, new_line(step, values));
    if (!metrics->waits && seconds_now() >= metrics->next_write) metrics_flush(metrics);
}

void metrics_close(Metrics *metrics) {
    if (!metrics) return;
    AUTO_FREE char *error = format_string("%s", error_message()); // a run may be closing in order to report one
    ErrorKind kind = error_kind();
    if (!metrics->waits && json_array_size(metrics->pending)) metrics_flush(metrics);
    error_set(kind == ERROR_SYSTEM ? ERROR_FAILURE : kind, "%s", error);
    json_decref(metrics->facts);
    json_decref(metrics->pending);
    free(metrics->events_path);
    free(metrics->folder);
    free(metrics);
}

// A model that was not trained here goes by the name of its folder.
static char *name_for(const Checkpoint *checkpoint) {
    const char *name = json_text(checkpoint->meta, "metrics"), *slash = strchr(name, '/');
    if (slash && slash > name && name[0] != '.' && slash[1] != '.' && !strchr(slash + 1, '/'))
        return format_string("%s", name);
    AUTO_FREE char *whole = realpath(checkpoint->path, NULL);
    const char *path = whole ? whole : checkpoint->path;
    AUTO_FREE char *folder = is_folder(path) ? format_string("%s", path) : path_folder(path);
    AUTO_FREE char *above = path_folder(folder);
    for (Stage stage = STAGE_BASE; stage <= STAGE_RL; stage++)
        if (!strcmp(path_name(above), stage_folder_name(stage))) return metrics_name(NULL, stage, path_name(folder));
    AUTO_FREE char *repository = path_folder(above); // of a snapshot in the hub's cache
    return format_string(DEFAULT_RUN "/model-%s",
                         path_name(strcmp(path_name(above), "snapshots") ? folder : repository));
}

void record_scores(const Checkpoint *checkpoint, const json_t *scores, const char *remark) {
    if (!json_object_size(scores)) return;
    AUTO_FREE char *name = name_for(checkpoint);
    AUTO_FREE char *folder = folder_of(name);
    AUTO_FREE char *path = path_join(folder, SCORES_FILE);
    AUTO_JSON json_t *members = json_pack("{s:O, s:s*}", "scores", scores, "remark", remark);
    AUTO_JSON json_t *lines = json_pack("[o]", new_line(line_step(checkpoint->meta), members));
    AUTO(text_free) Text text = {0};
    add_lines(lines, INT64_MAX, &text, NULL);
    if (!make_folders(folder) || !append_file(path, text_slice(&text)))
        note("The scores are not kept for the report: %s", error_message());
}
