// One reader for files of records: JSON Lines, a JSON array, Parquet, CSV, or lines of text.
#pragma once

#include "formats/file_kind.h"
#include "formats/json.h"
#include "formats/table_layout.h"

typedef struct Records Records;

// `columns` are the names that the caller looks for, and then NULL. They must outlive the reader. Only those columns
// of Parquet are read, and they help to find a table's header. A table's rows are objects of strings, and with
// FILE_TEXT each line that is not blank is a string.
Records *records_open_as(const char *path, FileKind kind, const char *const *columns);
Records *records_open(const char *path, const char *const *columns); // as Parquet, or else as JSON
void records_close(Records *records);

const Strings *records_column_names(const Records *records);       // of a table or Parquet; otherwise NULL
const TableLayout *records_table_layout(const Records *records);   // of a table; otherwise NULL
void records_select(Records *records, const char *const *columns); // replaces `columns`, before the first record

// `record` is NULL at the end, and otherwise lives until the next call.
bool records_next(Records *records, json_t **record);
// After records_next has failed: whether the fault lay in that record alone, so that the next one can be read.
bool records_can_go_on(const Records *records);
bool records_skip(Records *records, int64_t count); // such faulty records count too

int64_t records_before_group(const Records *records, int64_t group); // 0 unless it is Parquet
bool records_at_group_end(const Records *records);                   // the last record ended a Parquet row group

int64_t records_place(const Records *records); // the last record's line, or in Parquet its row
bool records_blame(const Records *records);    // puts that record's file and place before the error; false
bool records_blame_place(const Records *records, int64_t place); // the same for an earlier record
