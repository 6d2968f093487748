// Streams the rows of a CSV or TSV file as a spreadsheet saved it, or as someone typed it.
#pragma once

#include "formats/table_layout.h"
#include "formats/text_stream.h"

// Start from {0}. It borrows its stream and its path.
typedef struct {
    TextStream *stream;
    const char *path;
    TableLayout layout;
    int64_t line;   // on which the last row began
    bool can_go_on; // the last failure lay in that row alone
} Table;

// `known_names` are as for table_layout_find. Close the table even if this fails.
bool table_open(Table *table, TextStream *stream, const char *path, const char *const *known_names);
void table_close(Table *table);

// `record` gets a new object with a string for every column, or NULL at the end. Blank rows are passed over, and so are
// repeats of the header, which come of joining files.
bool table_next(Table *table, json_t **record);
