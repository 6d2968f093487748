// How a user's data files are to be read.
#pragma once

#include <stdbool.h>

// What the files are for. That decides which of a folder's files count, and which columns matter.
typedef enum {
    DATA_TEXT,     // documents, for pretraining and tokenizers
    DATA_EXAMPLES, // conversations, preference pairs, problems or prompts
} DataKind;

// The columns, or keys, that the user named. Each is NULL to go by the known names.
typedef struct {
    const char *prompt, *reply, *text;
} Columns;

// Start from {0}. Wherever a pointer to one is taken, NULL means that too.
typedef struct {
    Columns columns;
    bool is_older;        // as release 0.1.0 read them, to resume a run that it began: see data/older_reading.h
    bool is_for_training; // so a record whose "split" is "test" or "validation" is left out
} DataReading;

static inline DataReading reading_or_default(const DataReading *reading) {
    return reading ? *reading : (DataReading){0};
}
