// Parses Thrift's compact protocol.
#include "formats/thrift.h"

#include "os/memory_info.h"

enum { T_STOP, T_TRUE, T_FALSE, T_BYTE, T_I16, T_I32, T_I64, T_DOUBLE, T_BINARY, T_LIST, T_SET, T_MAP, T_STRUCT };
enum { MAX_DEPTH = 16 };

typedef struct {
    Cursor *cursor;
    Arena *arena;
    MemoryBudget memory; // a byte can become a whole node
    bool passed_limit;
} Reader;

static void read_value(Reader *reader, Thrift *value, int type, int depth);

static void stop_at_limit(Reader *reader) { reader->passed_limit = reader->cursor->broken = true; }

static Thrift *add_child(Reader *reader, Thrift *parent, Thrift *previous) {
    if (!budget_take(&reader->memory, sizeof(Thrift))) stop_at_limit(reader);
    Thrift *child = ARENA_NEW(reader->arena, Thrift, 1);
    *(previous ? &previous->next : &parent->first) = child;
    parent->count++;
    return child;
}

static void read_list(Reader *reader, Thrift *list, int depth) {
    Cursor *cursor = reader->cursor;
    uint64_t header = cursor_integer(cursor, 1), count = header >> 4 == 15 ? cursor_varint(cursor) : header >> 4;
    int type = (int)(header & 15);
    if (type == T_TRUE || type == T_FALSE) type = T_BYTE; // outside a field header, a bool takes a byte
    for (Thrift *element = NULL; count-- && !cursor->broken;) {
        element = add_child(reader, list, element);
        read_value(reader, element, type, depth);
    }
}

static void read_fields(Reader *reader, Thrift *parent, int depth) {
    Cursor *cursor = reader->cursor;
    Thrift *field = NULL;
    for (int id = 0, header; (header = (int)cursor_integer(cursor, 1)) != T_STOP;) {
        id = (int16_t)(header >> 4 ? id + (header >> 4) : cursor_zigzag(cursor));
        field = add_child(reader, parent, field);
        field->field = id;
        read_value(reader, field, header & 15, depth);
    }
}

static void read_value(Reader *reader, Thrift *value, int type, int depth) {
    Cursor *cursor = reader->cursor;
    if (depth > MAX_DEPTH) {
        fail("its metadata nests deeper than the limit of %d levels", MAX_DEPTH);
        stop_at_limit(reader);
        return;
    }
    switch (type) {
    case T_TRUE:
    case T_FALSE: value->integer = type == T_TRUE; break;
    case T_BYTE: value->integer = (int64_t)cursor_integer(cursor, 1); break;
    case T_I16:
    case T_I32:
    case T_I64: value->integer = cursor_zigzag(cursor); break;
    case T_DOUBLE: value->bytes = cursor_take(cursor, 8); break;
    case T_BINARY: value->bytes = cursor_take(cursor, cursor_varint(cursor)); break;
    case T_LIST:
    case T_SET: read_list(reader, value, depth + 1); break;
    case T_STRUCT: read_fields(reader, value, depth + 1); break;
    default: cursor->broken = true; // Parquet has no maps
    }
}

const Thrift *thrift_read_struct(Cursor *cursor, Arena *arena, const char *name) {
    Thrift *root = ARENA_NEW(arena, Thrift, 1);
    Reader reader = {cursor, arena, .memory = {.what = "its metadata"}};
    read_value(&reader, root, T_STRUCT, 0);
    if (cursor->broken && !reader.passed_limit) fail("%s is damaged", name);
    return cursor->broken ? NULL : root;
}

const Thrift *thrift_field(const Thrift *parent, int field) {
    for (const Thrift *child = parent ? parent->first : NULL; child; child = child->next)
        if (child->field == field) return child;
    return NULL;
}

int64_t thrift_integer(const Thrift *parent, int field, int64_t if_absent) {
    const Thrift *found = thrift_field(parent, field);
    return found ? found->integer : if_absent;
}
