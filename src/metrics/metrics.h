// Logs what a run measures, as upstream does to wandb. Each stage of a run has a folder,
// <base dir>/metrics/<run>/<stage>-<tag>/, whose files docs/metrics.md describes.
//
// A failure to write metrics must never stop a run, so it only prints a note.
#pragma once

#include "checkpoint/checkpoint.h"

#define METRICS_FOLDER "metrics"
#define DEFAULT_RUN "default"
#define METRICS_FILE "metrics.jsonl" // a line for each step's metrics
#define SCORES_FILE "scores.jsonl"   // a line for each evaluation of a checkpoint
#define SAMPLES_FILE "samples.jsonl" // a line for each time that training drew samples
#define FACTS_FILE "run.json"        // what doesn't change: the stage, the device, the recipe
#define METRICS_FORMAT "nanochat.c run"
enum { METRICS_VERSION = 1 };

// ---- Names ----

// The value of --run, made safe as a folder's name. It is DEFAULT_RUN for none, and for upstream's "dummy".
typedef struct {
    char text[200];
} RunName;
RunName metrics_run(const char *run);
// <run>/<stage>-<tag>, which a checkpoint's metadata holds as "metrics". The caller frees it.
char *metrics_name(const char *run, Stage stage, const char *tag);

// ---- During training ----

typedef struct Metrics Metrics;

// `facts` goes to run.json. Lines that an earlier start wrote for steps after `last_kept_step` are dropped, as those
// steps are about to be taken again; -1 drops all. If this run `replaces` another, the other's files stay untouched
// until the first metrics_flush.
Metrics *metrics_open(const char *name, const json_t *facts, int64_t last_kept_step, bool replaces);
// These do nothing with NULL.
void metrics_add(Metrics *metrics, int64_t step, const json_t *values);          // written within seconds
void metrics_add_samples(Metrics *metrics, int64_t step, const json_t *samples); // an array from show_samples
void metrics_set_recipe(Metrics *metrics, const json_t *recipe); // in the facts, when the run's length changes
void metrics_flush(Metrics *metrics);
void metrics_close(Metrics *metrics);

// ---- After it ----

// Keeps an evaluation for the report. `scores` has numbers by name. `remark` may be NULL, or says why they are not
// comparable with others.
void record_scores(const Checkpoint *checkpoint, const json_t *scores, const char *remark);
// The same for a chat model. `examples` has arrays of graded replies (eval/replies.h) under "right" and "wrong".
void record_scores_with(const Checkpoint *checkpoint, const json_t *scores, const char *remark, const json_t *examples);

// The lines of one of the .jsonl files, as an array of objects that each have a "step". A missing file has none.
json_t *metrics_read(const char *folder, const char *file);
static inline int64_t line_step(const json_t *line) { return json_integer_value(json_object_get(line, "step")); }
