// The flags of `generate --data`.
#pragma once

#include "cli/data_flags.h"
#include "cli/loaded.h"

// Start from {0}. Each text is NULL if it was not given.
typedef struct {
    const char *data, *output;
    const char *template_use; // auto, chat or none
    const char *system;
    DataReading reading;

    // Set by survey_prompts.
    int64_t rows;
    json_t *columns; // an object with a key for each column that any row has
} BatchFlags;
void batch_flags_free(BatchFlags *batch);

void declare_batch(Flags *flags, BatchFlags *batch);
// After parsing: checks the flags, and reads the file through once, so that a fault in it shows before any work is
// done.
bool survey_prompts(const Flags *flags, BatchFlags *batch);

bool uses_chat_template(const BatchFlags *batch, const Loaded *loaded); // and says which way the prompts go
