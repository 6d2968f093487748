// The file that `generate --data` writes: each row of the input, with its reply in further columns.
#pragma once

#include "formats/record_writer.h"

typedef enum {
    ANSWER_SAMPLE, // its number, where a row has several
    ANSWER_REASONING,
    ANSWER_REPLY,
    ANSWER_FINISH_REASON,
    ANSWER_ERROR,
    ANSWER_COLUMN_COUNT,
} AnswerColumn;

// A value for each column. A NULL one is left out of JSON Lines, and is an empty cell in a table.
typedef struct {
    json_t *values[ANSWER_COLUMN_COUNT];
} Answer;

// Start from {.has_samples, .has_reasoning}.
typedef struct {
    bool has_samples, has_reasoning;
    RecordWriter writer;
    Strings columns;                        // the input's and then ours, and NULL
    const char *names[ANSWER_COLUMN_COUNT]; // of ours, among those. NULL for one that the file lacks
} AnswerFile;

// `input_columns` is an object with a key for each. None is written over: ours takes another name.
bool answer_file_open(AnswerFile *file, const char *path, json_t *input_columns);
void answer_file_add(AnswerFile *file, json_t *record, Answer answer); // takes over the answer's values
void answer_file_close(AnswerFile *file);                              // the writer must have been committed by then
