// Writes records, which are JSON objects, as JSON Lines or as a table for a spreadsheet.
//
// In a table, null or a missing member is an empty cell, and a list or an object is its JSON. Text that a spreadsheet
// would run as a formula, because it starts with = + - @, a tab or a carriage return, gets a ' in front (CWE-1236).
// A plain number such as -5 is no formula.
#pragma once

#include "formats/json.h"

// Start from {0}.
typedef struct {
    NewFile file;
    char separator;             // between a table's cells; 0 for JSON Lines
    const char *const *columns; // a table's, with NULL after the last. JSON Lines gets every member
    bool keeps_every_digit;     // in a table, where a real number otherwise has 7. Set it after opening
} RecordWriter;

// By the path's ending: .csv and .tsv are tables, and any other is JSON Lines. `columns` must outlive the writer.
bool record_writer_open(RecordWriter *writer, const char *path, const char *const *columns);
bool record_writer_open_csv(RecordWriter *writer, const char *path, const char *const *columns); // whatever its ending
void record_writer_add(RecordWriter *writer, const json_t *record); // a failure shows when it is committed
bool record_writer_commit(RecordWriter *writer);                    // only then does the file appear, whole
void record_writer_close(RecordWriter *writer);                     // always call it
