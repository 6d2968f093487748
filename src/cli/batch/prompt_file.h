// Reads the input of `generate --data`, a row at a time.
#pragma once

#include "chat/conversation.h"
#include "data/reading.h"

typedef struct PromptFile PromptFile;
PromptFile *prompt_file_open(const char *path, const DataReading *reading);
void prompt_file_close(PromptFile **file);                  // it takes NULL
const Strings *prompt_file_columns(const PromptFile *file); // of a table or Parquet; otherwise NULL

typedef struct {
    json_t *record;            // an object of the row's columns; NULL at the end of the file
    Conversation conversation; // up to where the reply begins
    char *error;               // where the row is and why it has no conversation, or NULL
    int64_t line;              // or in Parquet its row
} PromptRow;
void prompt_row_free(PromptRow *row);

bool prompt_file_next(PromptFile *file, PromptRow *row); // it fails only if no later row can be read either
void prompt_file_blame(const PromptFile *file, const PromptRow *row); // puts its file and line before the error
void prompt_file_note_unused(const PromptFile *file); // after the last row: the columns that the model is not shown
