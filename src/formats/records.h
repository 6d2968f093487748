// One reader for files of records: JSON Lines, a JSON array, or Parquet.
#pragma once

#include "formats/json.h"

typedef struct Records Records;

bool is_parquet_file(const char *path); // by its name or its first bytes

// `columns` is as for parquet_read_group, and must outlive the reader.
Records *records_open(const char *path, const char *const *columns);
void records_close(Records *records);

// `record` is NULL at the end, and otherwise lives until the next call.
bool records_next(Records *records, json_t **record);
bool records_skip(Records *records, int64_t count);
int64_t records_before_group(const Records *records, int64_t group); // 0 unless it is Parquet
bool records_at_group_end(const Records *records);                   // the last record ended a Parquet row group
bool records_blame(const Records *records); // puts that record's file and line or row before the error; false
