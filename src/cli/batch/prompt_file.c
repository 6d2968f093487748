// Reads rows as training reads its examples (data/examples.h), but an odd one is kept and a reply is not needed.
#include "cli/batch/prompt_file.h"

#include "chat/conversation_json.h"
#include "data/examples.h"

struct PromptFile {
    Examples examples;
};

PromptFile *prompt_file_open(const char *path, const DataReading *reading) {
    PromptFile *file = NEW(PromptFile, 1);
    if (!examples_open(&file->examples, path, &OWN_PROMPTS, reading)) prompt_file_close(&file);
    return file;
}

void prompt_file_close(PromptFile **file) {
    if (*file) examples_close(&(*file)->examples);
    free(*file);
    *file = NULL;
}

void prompt_row_free(PromptRow *row) {
    json_decref(row->record);
    conversation_free(&row->conversation);
    free(row->error);
    *row = (PromptRow){0};
}

const Strings *prompt_file_columns(const PromptFile *file) { return records_column_names(file->examples.file.records); }

// A line of text, or a list of messages, has no columns of its own.
static json_t *record_with_columns(const json_t *record) {
    if (!record) return json_object();
    if (json_is_object(record)) return json_incref((json_t *)record);
    return json_pack("{s:O}", json_is_array(record) ? "messages" : "prompt", record);
}

bool prompt_file_next(PromptFile *file, PromptRow *row) {
    Example example;
    if (!examples_next(&file->examples, &example)) return false;
    if (example.is_end) return true;
    AUTO_JSON json_t *problem = example.problem;
    row->record = record_with_columns(example.record);
    row->line = example.place;
    if (problem && prompt_from_problem(problem, &row->conversation)) return true;
    if (problem) prompt_file_blame(file, row);
    row->error = format_string("%s", error_message());
    return true;
}

void prompt_file_blame(const PromptFile *file, const PromptRow *row) {
    records_blame_place(file->examples.file.records, row->line);
}

void prompt_file_note_unused(const PromptFile *file) {
    note_unused_fields(file->examples.path, file->examples.file.unused, " in the prompt, but only in the output");
}
