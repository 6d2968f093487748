// Thrift's compact protocol, read into a tree. Parquet's footer and page headers use it.
#pragma once

#include "formats/cursor.h"

typedef struct Thrift Thrift;
struct Thrift {
    int field; // its id in the struct that holds it
    int64_t integer;
    Slice bytes;
    Thrift *first, *next; // a struct's fields or a list's elements
    size_t count;
};

// NULL and an error, which calls it by that name, if it is malformed.
const Thrift *thrift_read_struct(Cursor *cursor, Arena *arena, const char *name);

// Both accept a NULL parent.
const Thrift *thrift_field(const Thrift *parent, int field);
int64_t thrift_integer(const Thrift *parent, int field, int64_t if_absent);
