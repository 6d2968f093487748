// Tells what kind of data a file holds. Its ending says, after any ending for compression, and otherwise its content.
#pragma once

#include <stdbool.h>

typedef enum {
    FILE_TEXT,
    FILE_JSON, // JSON Lines, or an array
    FILE_TABLE,
    FILE_PARQUET,
} FileKind;

// A fault in the file is no error here: it is FILE_TEXT, and reading it tells the cause.
FileKind file_kind(const char *path);
// The same where records are wanted. A file with no telling name is then text only if it can be nothing else.
FileKind record_file_kind(const char *path);

bool has_ending(const char *path, const char *const *endings); // any of them, before that of a compression; NULL last
bool has_data_ending(const char *path);
bool is_parquet_file(const char *path); // by its name or its first bytes
char separator_by_name(const char *path);
