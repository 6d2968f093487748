// Reads back the metrics and scores under the base directory (metrics.h), and sums each run up, for `nanochat report`.
#pragma once

#include "metrics/metrics.h"

// An array with an object for each folder of metrics, sorted by stage and then by the model's size:
//
//     "name"      the folder's
//     "facts"     its run.json
//     "metrics"   the lines of its metrics.jsonl
//     "scores"    the lines of its scores.jsonl
//     "samples"   the lines of its samples.jsonl
//     "summary"   its size, totals and latest results
//
// `run` is a name that was given to --run, or NULL for all of them. Finding nothing is an error.
json_t *history_read(const char *run);

bool history_save_csv(const json_t *history, const char *path); // a row for each summary
