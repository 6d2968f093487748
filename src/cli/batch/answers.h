// `generate --data`: answers a whole file of prompts as one batch, and writes the answers in the file's order.
#pragma once

#include "cli/batch/batch_flags.h"
#include "cli/json_replies.h"
#include "engine/engine.h"

typedef struct {
    const Loaded *loaded;
    Engine *engine;
    int64_t engine_rows;
    Job settings; // every reply's job starts as a copy of this
    const JsonReplies *json;
    int64_t seed, samples; // of each row
} Answerer;

// Adds "output", "rows", "errors", "tokens" and "seconds" to `summary`. After an interrupt or a failure, the output has
// the rows that were done.
bool answer_prompts(const BatchFlags *batch, const Answerer *answerer, json_t *summary);
