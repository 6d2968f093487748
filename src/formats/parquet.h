// Reads Parquet files, a row group at a time, as JSON values. Errors do not name the file: the caller adds that.
#pragma once

#include <jansson.h>

#include "formats/input_file.h"

typedef struct Parquet Parquet;

Parquet *parquet_open(Slice contents);             // `contents` must outlive it
Parquet *parquet_open_file(const InputFile *file); // and so must the file, which is read as it is needed
void parquet_close(Parquet *parquet);
size_t parquet_column_count(const Parquet *parquet); // at the top level
const char *parquet_column_name(const Parquet *parquet, size_t column);
size_t parquet_group_count(const Parquet *parquet);
int64_t parquet_group_rows(const Parquet *parquet, size_t group);

// An array with an object for each row. It holds only the top-level columns whose names, in any letter case, are in the
// NULL-terminated list `wanted`; that none is there is an error. Null members are left out.
json_t *parquet_read_group(const Parquet *parquet, size_t group, const char *const *wanted);
