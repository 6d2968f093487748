// Comma-separated values, and those with other separators: one row, or a small table whole. table.h reads users'
// tables.
#pragma once

#include "formats/json.h"

enum { MAX_CSV_CELLS = 1 << 18, MAX_COLUMN_NAME_BYTES = 1024 };

typedef enum {
    CSV_ROW_WHOLE,
    CSV_ROW_UNCLOSED,   // the text ends inside quotes
    CSV_ROW_LONE_QUOTE, // a quoted cell holds a quote that is not doubled
    CSV_ROW_TOO_WIDE,   // more than MAX_CSV_CELLS cells
} CsvRowStatus;

// Start from {0}.
typedef struct {
    CsvRowStatus status;
    Strings cells;        // spaces around a cell are trimmed, and those within its quotes kept
    size_t size;          // in bytes, with the line end. Of a faulty row: through the line that has the fault
    bool has_loose_quote; // inside a cell that is not quoted, which no spreadsheet writes
} CsvRow;

typedef struct {
    char separator; // '\0' for a table of one column
    bool quotes_are_text;
} CsvDialect;

// Replaces `row` with the first row of `text`, which has "\n" line ends and no NUL. The end of the text ends the row.
void csv_parse_row(Slice text, CsvDialect dialect, CsvRow *row);
void csv_row_free(CsvRow *row);
size_t csv_row_width(const CsvRow *row); // without the empty cells at its end, so 0 if it is blank

// An array with an object of strings for each row after the header, which gives the keys. Each object also has the
// number of its first line, under CSV_LINE.
json_t *csv_read(const char *path);
#define CSV_LINE "\n"
