// What a run measures, in <base dir>/metrics/<run>/<stage>-<tag>/. docs/training.md describes the files.
//
// Metrics are never worth a run, so a failure to write them is only a note.
#pragma once

#include "checkpoint/checkpoint.h"

#define METRICS_FOLDER "metrics"
#define DEFAULT_RUN "default"
#define METRICS_FILE "metrics.jsonl"
#define SCORES_FILE "scores.jsonl"
#define FACTS_FILE "run.json"
#define METRICS_FORMAT "nanochat.c run"
enum { METRICS_VERSION = 1 };

typedef struct Metrics Metrics;

// Any text made into one folder's name. It is DEFAULT_RUN for none, and for upstream's "dummy".
typedef struct {
    char text[200];
} RunName;
RunName metrics_run(const char *run);
// <run>/<stage>-<tag>, which a checkpoint's metadata holds as "metrics". The caller frees it.
char *metrics_name(const char *run, Stage stage, const char *tag);

// What an earlier start wrote after `last_kept` is dropped, as those steps are about to be taken again. To replace
// another run it `waits`: nothing changes until the first metrics_flush. `facts` is for run.json. The other calls do
// nothing with NULL.
Metrics *metrics_open(const char *name, const json_t *facts, int64_t last_kept, bool waits);
void metrics_add(Metrics *metrics, int64_t step, const json_t *values); // written within seconds
void metrics_flush(Metrics *metrics);
void metrics_close(Metrics *metrics);

// Keeps an evaluation for the report. `scores` has numbers by name, and `remark`, which may be NULL, says what would
// keep them from being compared with others.
void record_scores(const Checkpoint *checkpoint, const json_t *scores, const char *remark);

// The lines of metrics.jsonl or scores.jsonl, each with a "step". A file that is not there has none.
json_t *metrics_read(const char *folder, const char *file);
static inline int64_t line_step(const json_t *line) { return json_integer_value(json_object_get(line, "step")); }
