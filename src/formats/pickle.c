// The binary opcodes of protocols 2 to 5, by their names in Python's pickletools.
#include "formats/pickle.h"

#include "formats/cursor.h"

enum {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    NEWOBJ = 0x81,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8A,
    SHORT_BINUNICODE = 0x8C,
    BINUNICODE8 = 0x8D,
    BINBYTES8 = 0x8E,
    STACK_GLOBAL = 0x93,
    MEMOIZE = 0x94,
    FRAME = 0x95,
};

enum { MAX_OPCODES = 4 << 20 }; // a tokenizer of 256k tokens takes under a million

typedef struct {
    Cursor cursor;
    Arena *arena;
    const char *const *allowed;
    ARRAY(Pickle *) stack, memo; // NULL on the stack is a mark
} Reader;

static bool damaged(void) { return fail("the pickle is damaged or cut short"); }

static Pickle *push_new(Reader *reader, PickleKind kind) {
    Pickle *value = ARENA_NEW(reader->arena, Pickle, 1);
    value->kind = kind;
    PUSH(&reader->stack, value);
    return value;
}

static bool push_text(Reader *reader, PickleKind kind, Slice text) {
    push_new(reader, kind)->text = (Slice){arena_duplicate(reader->arena, text.data, text.size), text.size};
    return true;
}

static bool push_counted(Reader *reader, PickleKind kind, size_t length_bytes) {
    return push_text(reader, kind, cursor_take(&reader->cursor, cursor_integer(&reader->cursor, length_bytes)));
}

static bool push_integer(Reader *reader, int64_t integer) {
    push_new(reader, PICKLE_INTEGER)->integer = integer;
    return true;
}

static Pickle *top(const Reader *reader) {
    return reader->stack.count ? reader->stack.items[reader->stack.count - 1] : NULL;
}

static Pickle *pop(Reader *reader) { return reader->stack.count ? reader->stack.items[--reader->stack.count] : NULL; }

static size_t count_above_mark(const Reader *reader) {
    size_t count = 0;
    while (count < reader->stack.count && reader->stack.items[reader->stack.count - 1 - count]) count++;
    return count;
}

// Moves the top `count` values to the end of `container`, and drops the mark below them if there should be one.
static bool move_items(Reader *reader, Pickle *container, size_t count, bool marked) {
    if (count + marked > reader->stack.count) return damaged();
    if (container->count + count > container->capacity) {
        container->capacity = 2 * container->count + count;
        Pickle **items = ARENA_NEW(reader->arena, Pickle *, container->capacity);
        if (container->count) memcpy(items, container->items, container->count * sizeof(Pickle *));
        container->items = items;
    }
    reader->stack.count -= count;
    for (size_t i = 0; i < count; i++) {
        container->items[container->count] = reader->stack.items[reader->stack.count + i];
        if (!container->items[container->count++]) return damaged();
    }
    reader->stack.count -= marked;
    return true;
}

static bool make_tuple(Reader *reader, size_t count, bool marked) {
    Pickle tuple = {.kind = PICKLE_SEQUENCE};
    if (!move_items(reader, &tuple, count, marked)) return false;
    *push_new(reader, PICKLE_SEQUENCE) = tuple;
    return true;
}

static bool extend(Reader *reader, PickleKind kind, size_t count, bool marked) {
    if (count + marked >= reader->stack.count || (kind == PICKLE_DICT && count % 2)) return damaged();
    Pickle *container = reader->stack.items[reader->stack.count - count - marked - 1];
    return pickle_is(container, kind) ? move_items(reader, container, count, marked) : damaged();
}

static Slice take_line(Cursor *cursor) {
    const char *end = memchr(cursor->at, '\n', cursor_left(cursor));
    Slice line = cursor_take(cursor, end ? (uint64_t)(end - cursor->at) : UINT64_MAX);
    cursor_take(cursor, 1);
    return line;
}

static bool push_global(Reader *reader, Slice module, Slice name) {
    AUTO_FREE char *full =
        format_string("%.*s.%.*s", (int)MIN(module.size, 100), module.data, (int)MIN(name.size, 100), name.data);
    if (reader->cursor.broken) return damaged();
    for (const char *const *allowed = reader->allowed; *allowed; allowed++)
        if (!strcmp(*allowed, full)) return push_text(reader, PICKLE_GLOBAL, slice_of(full));
    return fail("the pickle refers to %s, which is not plain data that we read; nothing was run", full);
}

static bool read_global(Reader *reader) {
    Slice module = take_line(&reader->cursor);
    return push_global(reader, module, take_line(&reader->cursor));
}

static bool read_stack_global(Reader *reader) {
    Pickle *name = pop(reader), *module = pop(reader);
    if (!pickle_is(name, PICKLE_STRING) || !pickle_is(module, PICKLE_STRING)) return damaged();
    return push_global(reader, module->text, name->text);
}

static bool record_call(Reader *reader) {
    Pickle *arguments = pop(reader), *callee = pop(reader);
    if (!pickle_is(arguments, PICKLE_SEQUENCE) || !pickle_is(callee, PICKLE_GLOBAL)) return damaged();
    Pickle *call = push_new(reader, PICKLE_DICT);
    if (!strcmp(callee->text.data, "collections.OrderedDict") && !arguments->count) return true;
    *call = (Pickle){.kind = PICKLE_CALL, .text = callee->text, .items = arguments->items, .count = arguments->count};
    return true;
}

static bool record_persistent(Reader *reader) {
    Pickle *id = pop(reader);
    if (!pickle_is(id, PICKLE_SEQUENCE)) return damaged();
    *push_new(reader, PICKLE_PERSISTENT) = (Pickle){.kind = PICKLE_PERSISTENT, .items = id->items, .count = id->count};
    return true;
}

static bool record_state(Reader *reader) {
    Pickle *state = pop(reader), *object = top(reader);
    if (!state || !object) return damaged();
    object->state = state;
    return true;
}

static bool remember(Reader *reader, uint64_t index) {
    if (!top(reader) || index > reader->memo.count) return damaged(); // Python numbers them in order
    if (index == reader->memo.count) PUSH(&reader->memo, NULL);
    reader->memo.items[index] = top(reader);
    return true;
}

static bool recall(Reader *reader, uint64_t index) {
    if (index >= reader->memo.count) return damaged();
    PUSH(&reader->stack, reader->memo.items[index]);
    return true;
}

static bool read_long(Reader *reader) {
    uint64_t size = cursor_integer(&reader->cursor, 1);
    if (size > 8) return fail("the pickle holds an integer of more than 64 bits");
    uint64_t bits = cursor_integer(&reader->cursor, size), sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
    return push_integer(reader, (int64_t)((bits ^ sign) - sign));
}

static bool read_float(Reader *reader) {
    uint64_t bits = __builtin_bswap64(cursor_integer(&reader->cursor, 8));
    memcpy(&push_new(reader, PICKLE_FLOAT)->real, &bits, sizeof bits);
    return true;
}

static bool read_opcode(Reader *reader, int opcode) {
    Cursor *cursor = &reader->cursor;
    switch (opcode) {
    case PROTO: return cursor_integer(cursor, 1) <= 5 || fail("the pickle's protocol is newer than 5");
    case FRAME: return cursor_take(cursor, 8).size || damaged();
    case MARK: PUSH(&reader->stack, NULL); return true;
    case NONE: return push_new(reader, PICKLE_NONE);
    case NEWTRUE:
    case NEWFALSE: return push_integer(reader, opcode == NEWTRUE);
    case BININT: return push_integer(reader, (int32_t)cursor_integer(cursor, 4));
    case BININT1: return push_integer(reader, (int64_t)cursor_integer(cursor, 1));
    case BININT2: return push_integer(reader, (int64_t)cursor_integer(cursor, 2));
    case LONG1: return read_long(reader);
    case BINFLOAT: return read_float(reader);
    case SHORT_BINUNICODE: return push_counted(reader, PICKLE_STRING, 1);
    case BINUNICODE: return push_counted(reader, PICKLE_STRING, 4);
    case BINUNICODE8: return push_counted(reader, PICKLE_STRING, 8);
    case SHORT_BINBYTES: return push_counted(reader, PICKLE_BYTES, 1);
    case BINBYTES: return push_counted(reader, PICKLE_BYTES, 4);
    case BINBYTES8: return push_counted(reader, PICKLE_BYTES, 8);
    case EMPTY_TUPLE:
    case EMPTY_LIST: return push_new(reader, PICKLE_SEQUENCE);
    case EMPTY_DICT: return push_new(reader, PICKLE_DICT);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3: return make_tuple(reader, opcode - TUPLE1 + 1, false);
    case TUPLE: return make_tuple(reader, count_above_mark(reader), true);
    case APPEND: return extend(reader, PICKLE_SEQUENCE, 1, false);
    case APPENDS: return extend(reader, PICKLE_SEQUENCE, count_above_mark(reader), true);
    case SETITEM: return extend(reader, PICKLE_DICT, 2, false);
    case SETITEMS: return extend(reader, PICKLE_DICT, count_above_mark(reader), true);
    case GLOBAL: return read_global(reader);
    case STACK_GLOBAL: return read_stack_global(reader);
    case REDUCE:
    case NEWOBJ: return record_call(reader);
    case BINPERSID: return record_persistent(reader);
    case BUILD: return record_state(reader);
    case MEMOIZE: return remember(reader, reader->memo.count);
    case BINPUT: return remember(reader, cursor_integer(cursor, 1));
    case LONG_BINPUT: return remember(reader, cursor_integer(cursor, 4));
    case BINGET: return recall(reader, cursor_integer(cursor, 1));
    case LONG_BINGET: return recall(reader, cursor_integer(cursor, 4));
    default: return fail("the pickle has the opcode 0x%02x, which we do not read", opcode);
    }
}

static bool read_all(Reader *reader) {
    if (!cursor_left(&reader->cursor) || (unsigned char)*reader->cursor.at != PROTO)
        return fail("not a pickle of protocol 2 or later");
    for (int count = 0; count < MAX_OPCODES; count++) {
        int opcode = (int)cursor_integer(&reader->cursor, 1);
        if (reader->cursor.broken) return damaged();
        if (opcode == STOP) return top(reader) || damaged();
        if (!read_opcode(reader, opcode)) return false;
    }
    return fail("the pickle has more than the limit of %d opcodes", MAX_OPCODES);
}

Pickle *pickle_read(Slice bytes, const char *const *allowed, Arena *arena) {
    Reader reader = {.cursor = cursor_over(bytes), .arena = arena, .allowed = allowed};
    Pickle *result = read_all(&reader) ? top(&reader) : NULL;
    free(reader.stack.items);
    free(reader.memo.items);
    return result;
}

Pickle *pickle_member(const Pickle *dict, const char *key) {
    for (size_t i = 0; pickle_is(dict, PICKLE_DICT) && i + 1 < dict->count; i += 2)
        if (dict->items[i]->kind == PICKLE_STRING && slice_equal(dict->items[i]->text, slice_of(key)))
            return dict->items[i + 1];
    return NULL;
}
