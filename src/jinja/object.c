// What all objects have: a kind, a truth value, and perhaps a length.
#include "jinja/object.h"

#include <math.h>

Object float_object(Interpreter *vm, double value) {
    if (!isfinite(value)) vm_fail_unsupported(vm, "a float that is not finite");
    return (Object){.kind = OBJECT_FLOAT, .real = value};
}

Object word_object(const char *word) { return str_object(str_borrow(slice_of(word), ORIGIN_TRUSTED)); }

const char *object_kind_name(Object object) {
    static const char *const names[] = {
        [OBJECT_UNDEFINED] = "an undefined value",
        [OBJECT_NONE] = "none",
        [OBJECT_BOOL] = "a boolean",
        [OBJECT_INT] = "an integer",
        [OBJECT_FLOAT] = "a float",
        [OBJECT_STR] = "a string",
        [OBJECT_LIST] = "a list",
        [OBJECT_TUPLE] = "a tuple",
        [OBJECT_RANGE] = "a range",
        [OBJECT_VIEW] = "a view of a dict",
        [OBJECT_DICT] = "a dict",
        [OBJECT_NAMESPACE] = "a namespace",
        [OBJECT_ITERATOR] = "an iterator",
        [OBJECT_LOOP] = "the loop variable",
        [OBJECT_CALLABLE] = "a function",
    };
    return object.is_markup ? "a string marked safe" : names[object.kind];
}

bool object_is_true(Interpreter *vm, Object object) {
    switch (object.kind) {
    case OBJECT_NONE: return false;
    case OBJECT_BOOL:
    case OBJECT_INT: return object.integer != 0;
    case OBJECT_FLOAT: return object.real != 0;
    case OBJECT_STR: return object.str.size > 0;
    case OBJECT_NAMESPACE:
    case OBJECT_ITERATOR:
    case OBJECT_CALLABLE: return true;
    default: return object_length(vm, object) > 0;
    }
}

size_t object_length(Interpreter *vm, Object object) {
    if (holds_list(object)) return object.list.count;
    switch (object.kind) {
    case OBJECT_UNDEFINED: return 0;
    case OBJECT_STR: return str_length(vm, object.str);
    case OBJECT_DICT: return object.dict->count;
    case OBJECT_LOOP: vm_fail_unsupported(vm, "using the loop variable as a sequence");
    default: vm_fail(vm, "%s has no length", object_kind_name(object));
    }
}

void require_defined(Interpreter *vm, Object object) {
    if (object.kind != OBJECT_UNDEFINED) return;
    if (!object.str.size) vm_fail(vm, "a value is undefined");
    vm_fail(vm, "'%s' is undefined", vm_excerpt(vm, str_slice(object.str)));
}

void fail_wrong_kind(Interpreter *vm, Object object, const char *expected) {
    require_defined(vm, object);
    vm_fail(vm, "expected %s, but got %s", expected, object_kind_name(object));
}

int64_t object_as_int(Interpreter *vm, Object object) {
    if (!is_integral(object)) fail_wrong_kind(vm, object, "an integer");
    return object.integer;
}

Str object_as_str(Interpreter *vm, Object object) {
    if (object.kind != OBJECT_STR) fail_wrong_kind(vm, object, "a string");
    return object.str;
}

const Dict *object_as_dict(Interpreter *vm, Object object) {
    if (object.kind != OBJECT_DICT) fail_wrong_kind(vm, object, "a dict");
    return object.dict;
}

List dict_to_list(Interpreter *vm, const Dict *dict, DictPart part) {
    vm_step(vm, dict->count);
    List list = {0};
    for (size_t i = 0; i < dict->count; i++) {
        DictEntry entry = dict->items[i];
        Object item = part == DICT_KEYS ? entry.key : entry.value;
        if (part == DICT_ITEMS) {
            List pair = {0};
            VM_PUSH(vm, &pair, entry.key);
            VM_PUSH(vm, &pair, entry.value);
            item = list_object(OBJECT_TUPLE, pair);
        }
        VM_PUSH(vm, &list, item);
    }
    return list;
}
