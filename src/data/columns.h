// Decides which columns of a table or a Parquet file to read, where the user has not named them all.
#pragma once

#include "data/reading.h"
#include "formats/records.h"

// What a record must hold.
typedef enum {
    NEEDS_TEXT,
    NEEDS_PROMPT, // and perhaps a reply
    NEEDS_REPLY,  // to a prompt
    NEEDS_PAIR,   // a prompt, and a chosen and a rejected reply
} RecordNeed;

// An open file of a user's records. Start from {0}.
typedef struct {
    Records *records;
    Columns columns;         // those that were named or inferred
    const char *second_text; // with two columns and no name for the text, a document is both
    ARRAY(const char *) wanted;
    json_t *unused; // an object that has the names of columns and fields that are not used as its keys
} RecordFile;

// Close it even if this fails. An error lists the columns, and the flags that name them.
bool record_file_open(RecordFile *file, const char *path, FileKind kind, RecordNeed need, const DataReading *reading);
void record_file_close(RecordFile *file);
