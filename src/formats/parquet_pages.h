// Reads the pages of one column in one row group.
#pragma once

#include "formats/parquet_encodings.h"
#include "formats/thrift.h"

typedef struct {
    Physical type;
    int max_defined, max_repeated;
    double entry_bytes;     // of memory, for each entry, apart from its text
    Ints defined, repeated; // the two levels of every entry
    json_t *values;         // those of the entries that are fully defined
} Column;

// `metadata` is the chunk's ColumnMetaData. Fill in the first four members beforehand.
bool column_read(Column *column, Slice file, const Thrift *metadata, MemoryBudget *memory);
void column_free(Column *column);
