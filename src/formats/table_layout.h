// Works out from a table's first rows how it was saved: its separator, the row that is its header, and its columns.
#pragma once

#include "formats/csv.h"

// Start from {0}.
typedef struct {
    char separator;    // '\0' if there is one column
    size_t title_rows; // above the header, not counting blank ones
    bool has_header;
    size_t data_start; // the byte at which the rows of data begin
    Strings header;    // its cells, as written
    // For each cell of a row, its column's name. No two are the same, in any letter case. It is "" for a column with
    // no name and no data, such as a margin.
    Strings names;
} TableLayout;

// `text` is the start of the file, and `is_all` says whether it ends there. `separator` is the one that the file's name
// suggests. `known_names` are names that a header may have, and then NULL.
void table_layout_find(Slice text, bool is_all, char separator, const char *const *known_names, TableLayout *layout);
void table_layout_free(TableLayout *layout);

// Parses a row of a user's table. Many programs write tab-separated text with no quoting at all, so there a line that
// is not well quoted is taken as it stands.
void table_parse_row(Slice text, bool is_all, char separator, CsvRow *row);
