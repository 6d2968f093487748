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

// `metadata` is the chunk's ColumnMetaData. These two say where in the file its pages lie, and are -1 if it doesn't
// tell.
int64_t column_offset(const Thrift *metadata);
int64_t column_stored_size(const Thrift *metadata);

// `stored` is that part of the file. Fill in the column's first four members beforehand.
bool column_read(Column *column, Slice stored, const Thrift *metadata, MemoryBudget *memory);
void column_free(Column *column);
