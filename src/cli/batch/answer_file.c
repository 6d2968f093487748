// Names the columns, and joins each record with its answer.
#include "cli/batch/answer_file.h"

#include <strings.h>

#include "os/progress.h"

static const char *const USUAL_NAMES[ANSWER_COLUMN_COUNT] = {
    [ANSWER_SAMPLE] = "sample", [ANSWER_REASONING] = "reasoning",
    [ANSWER_REPLY] = "reply",   [ANSWER_FINISH_REASON] = "finish_reason",
    [ANSWER_ERROR] = "error",
};

static bool has_column(const Strings *columns, const char *name) {
    for (size_t i = 0; i < columns->count; i++)
        if (strcasecmp(columns->items[i], name) == 0) return true;
    return false;
}

static void add_own_column(AnswerFile *file, AnswerColumn column) {
    char *name = format_string("%s", USUAL_NAMES[column]);
    for (int number = 2; has_column(&file->columns, name); number++) {
        free(name);
        name = format_string("%s_%d", USUAL_NAMES[column], number);
    }
    if (strcmp(name, USUAL_NAMES[column]) != 0)
        note("The input has a column \"%s\", so the new one is \"%s\"", USUAL_NAMES[column], name);
    PUSH(&file->columns, name);
    file->names[column] = name;
}

bool answer_file_open(AnswerFile *file, const char *path, json_t *input_columns) {
    const char *name;
    const json_t *value;
    json_object_foreach(input_columns, name, value) { PUSH(&file->columns, format_string("%s", name)); }
    if (file->has_samples) add_own_column(file, ANSWER_SAMPLE);
    if (file->has_reasoning) add_own_column(file, ANSWER_REASONING);
    add_own_column(file, ANSWER_REPLY);
    add_own_column(file, ANSWER_FINISH_REASON);
    add_own_column(file, ANSWER_ERROR);
    PUSH(&file->columns, NULL);
    if (!record_writer_open(&file->writer, path, (const char *const *)file->columns.items)) return false;
    file->writer.keeps_every_digit = true;
    return true;
}

void answer_file_add(AnswerFile *file, json_t *record, Answer answer) {
    AUTO_JSON json_t *row = json_copy(record);
    for (int column = 0; column < ANSWER_COLUMN_COUNT; column++) {
        json_t *value = answer.values[column];
        if (value && file->names[column]) json_object_set(row, file->names[column], value);
        json_decref(value);
    }
    record_writer_add(&file->writer, row);
}

void answer_file_close(AnswerFile *file) {
    record_writer_close(&file->writer);
    strings_free(&file->columns);
}
