// The Python objects that a template computes with. They are passed by value, and only a namespace, an iterator or a
// loop ever changes: the sandbox that Transformers uses forbids list.append and the like.
#pragma once

#include "jinja/str.h"

typedef enum {
    OBJECT_UNDEFINED, // a missing variable or member: it prints as nothing and is empty, but most other uses fail
    OBJECT_NONE,
    OBJECT_BOOL,
    OBJECT_INT,
    OBJECT_FLOAT,
    OBJECT_STR,
    OBJECT_LIST,
    OBJECT_TUPLE,
    OBJECT_RANGE,
    OBJECT_VIEW, // what a dict's keys(), values() and items() give
    OBJECT_DICT,
    OBJECT_NAMESPACE,
    OBJECT_ITERATOR, // what map, select and the like give: it has no length, and can be read only once
    OBJECT_LOOP,     // the variable `loop`
    OBJECT_CALLABLE,
} ObjectKind;

typedef struct Object Object;
typedef ARRAY(Object) List;
typedef ARRAY(struct DictEntry) Dict; // in the order of insertion

struct Object {
    ObjectKind kind;
    bool is_markup; // a string that went through the `safe` filter: + escapes the HTML in whatever is added to it
    bool is_trusted_number; // a string has an origin for each byte instead
    union {
        int64_t integer; // BOOL, INT
        double real;     // FLOAT, always finite
        Str str;         // STR; for UNDEFINED, the name of what is missing
        List list;       // LIST, TUPLE, RANGE, VIEW
        Dict *dict;      // DICT, NAMESPACE
        struct Iterator *iterator;
        struct Loop *loop;
        const struct Callable *callable;
    };
};

typedef struct DictEntry {
    Object key, value;
} DictEntry;

static inline Object none_object(void) { return (Object){.kind = OBJECT_NONE}; }
static inline Object bool_object(bool value) { return (Object){.kind = OBJECT_BOOL, .integer = value}; }
static inline Object int_object(int64_t value) { return (Object){.kind = OBJECT_INT, .integer = value}; }
static inline Object str_object(Str text) { return (Object){.kind = OBJECT_STR, .str = text}; }
static inline Object list_object(ObjectKind kind, List list) { return (Object){.kind = kind, .list = list}; }
static inline Object dict_object(ObjectKind kind, Dict *dict) { return (Object){.kind = kind, .dict = dict}; }
static inline Object undefined_object(Str name) { return (Object){.kind = OBJECT_UNDEFINED, .str = name}; }
Object float_object(Interpreter *vm, double value);
Object word_object(const char *word); // a trusted string

static inline bool is_integral(Object object) { return object.kind == OBJECT_BOOL || object.kind == OBJECT_INT; }
static inline bool is_numeric(Object object) { return is_integral(object) || object.kind == OBJECT_FLOAT; }
static inline bool is_list_or_tuple(Object object) { return object.kind == OBJECT_LIST || object.kind == OBJECT_TUPLE; }
static inline bool holds_list(Object object) { return object.kind >= OBJECT_LIST && object.kind <= OBJECT_VIEW; }

const char *object_kind_name(Object object);          // such as "a list"
bool object_is_true(Interpreter *vm, Object object);  // bool(object)
size_t object_length(Interpreter *vm, Object object); // len(object)

// These fail if the object is of another kind.
int64_t object_as_int(Interpreter *vm, Object object);
Str object_as_str(Interpreter *vm, Object object);
const Dict *object_as_dict(Interpreter *vm, Object object);
void require_defined(Interpreter *vm, Object object);
_Noreturn void fail_wrong_kind(Interpreter *vm, Object object, const char *expected);

// The entries of a dict as a list: its keys, its values, or (key, value) tuples.
typedef enum { DICT_KEYS, DICT_VALUES, DICT_ITEMS } DictPart;
List dict_to_list(Interpreter *vm, const Dict *dict, DictPart part);
