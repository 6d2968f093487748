// Attributes, items and slices, and the methods of dicts.
#include "jinja/access.h"

#include "jinja/compare.h"
#include "jinja/loop.h"
#include "jinja/str_methods.h"

static Object method_get(Interpreter *vm, const Call *call) {
    Object key = required_argument(vm, call, "key");
    require_hashable(vm, key);
    const Object *found = dict_lookup(vm, call->self.dict, key);
    return found ? *found : optional_argument(call, "default", none_object());
}

static Object method_view(Interpreter *vm, const Call *call) {
    return list_object(OBJECT_VIEW, dict_to_list(vm, call->self.dict, call->builtin->variant));
}

static const Builtin DICT_METHODS[] = {
    {"get", method_get, .parameters = {"key", "default"}, .is_positional_only = true},
    {"keys", method_view, .variant = DICT_KEYS},
    {"values", method_view, .variant = DICT_VALUES},
    {"items", method_view, .variant = DICT_ITEMS},
};

static Object entry_or_undefined(Interpreter *vm, const Dict *dict, Str name) {
    const Object *found = dict_lookup(vm, dict, str_object(name));
    return found ? *found : undefined_object(name);
}

static Object dict_attribute(Interpreter *vm, Object dict, Str name) {
    const Builtin *method = builtin_find(DICT_METHODS, COUNT_OF(DICT_METHODS), name);
    if (method || str_is_one_of(name, "copy fromkeys")) return method_object(vm, name, method, dict);
    // The sandbox turns the methods that would change the dict into undefined values.
    if (str_is_one_of(name, "clear pop popitem setdefault update")) return undefined_object(name);
    return entry_or_undefined(vm, dict.dict, name);
}

static _Noreturn void fail_attribute(Interpreter *vm, Object object, Str name) {
    vm_fail_unsupported(vm, "the attribute '%s' of %s", vm_excerpt(vm, str_slice(name)), object_kind_name(object));
}

Object object_attribute(Interpreter *vm, Object object, Str name) {
    require_defined(vm, object);
    if (str_has_at(name, 0, slice_of("__"))) fail_attribute(vm, object, name);
    switch (object.kind) {
    case OBJECT_DICT: return dict_attribute(vm, object, name);
    case OBJECT_NAMESPACE: return entry_or_undefined(vm, object.dict, name);
    case OBJECT_STR: return str_attribute(vm, object, name);
    case OBJECT_LOOP: return loop_attribute(vm, object.loop, name);
    case OBJECT_NONE: break;
    case OBJECT_LIST:
    case OBJECT_TUPLE:
        if (str_is_one_of(name, object.kind == OBJECT_LIST ? "count index copy" : "count index"))
            return method_object(vm, name, NULL, object);
        break;
    case OBJECT_BOOL:
    case OBJECT_INT:
    case OBJECT_FLOAT:
        if (str_is_one_of(name, "as_integer_ratio bit_count bit_length conjugate denominator from_bytes from_number "
                                "fromhex hex imag is_integer numerator real to_bytes"))
            fail_attribute(vm, object, name);
        break;
    case OBJECT_ITERATOR:
        if (str_is_one_of(name, "close send throw")) fail_attribute(vm, object, name);
        break;
    default:
        // Templates write `schema.items.type` by mistake, and get an undefined value.
        if (object.kind != OBJECT_CALLABLE || !object.callable->is_method) fail_attribute(vm, object, name);
    }
    return undefined_object(name);
}

static bool is_indexable(Object object) {
    return object.kind == OBJECT_STR || object.kind == OBJECT_RANGE || is_list_or_tuple(object);
}

// The positions that a slice picks: start, start + step, and so on.
typedef struct {
    int64_t start, step, count;
} Positions;

static Str pick_characters(Interpreter *vm, Str text, Positions positions) {
    if (!positions.count) return (Str){0};
    size_t at = utf8_take(str_slice(text), (size_t)positions.start, NULL);
    if (positions.step == 1) {
        Str rest = str_part(text, at, text.size);
        return str_part(rest, 0, utf8_take(str_slice(rest), (size_t)positions.count, NULL));
    }
    vm_step(vm, text.size);
    Str picked = {0};
    for (int64_t i = 0; i < positions.count; i++) {
        for (int64_t moved = 0; i > 0 && moved < llabs(positions.step); moved++)
            at = positions.step > 0 ? str_character_at(text, at).end : str_character_before(text, at).start;
        str_append(vm, &picked, str_part(text, at, str_character_at(text, at).end));
    }
    return picked;
}

static List pick_items(Interpreter *vm, List list, Positions positions) {
    if (!positions.count) return (List){0};
    if (positions.step == 1) return (List){.items = list.items + positions.start, .count = (size_t)positions.count};
    vm_step(vm, (size_t)positions.count);
    List picked = {0};
    for (int64_t i = 0; i < positions.count; i++)
        VM_PUSH(vm, &picked, list.items[positions.start + i * positions.step]);
    return picked;
}

static Object item_at(Interpreter *vm, Object sequence, int64_t index) {
    int64_t length = (int64_t)object_length(vm, sequence);
    if (index < 0) index += length;
    if (index < 0 || index >= length) return undefined_object((Str){0});
    if (sequence.kind != OBJECT_STR) return sequence.list.items[index];
    sequence.str = pick_characters(vm, sequence.str, (Positions){.start = index, .step = 1, .count = 1});
    return sequence;
}

Object object_item(Interpreter *vm, Object object, Object key) {
    require_defined(vm, object);
    if (is_indexable(object) && is_integral(key)) return item_at(vm, object, key.integer);
    const Object *found = object.kind == OBJECT_DICT ? dict_lookup(vm, object.dict, key) : NULL;
    if (found) return *found;
    return key.kind == OBJECT_STR ? object_attribute(vm, object, key.str) : undefined_object((Str){0});
}

// A negative bound counts from the end. Going backwards, the position -1 stands for "before the first".
static int64_t slice_bound(Interpreter *vm, Object bound, int64_t length, int64_t step, int64_t fallback) {
    if (bound.kind == OBJECT_NONE) return fallback;
    int64_t position = object_as_int(vm, bound);
    if (position < 0) position += length;
    int64_t lowest = step > 0 ? 0 : -1;
    if (position < lowest) return lowest;
    return MIN(position, lowest + length);
}

Object object_slice(Interpreter *vm, Object object, Object start, Object stop, Object step) {
    if (!is_indexable(object)) fail_wrong_kind(vm, object, "a string or a list to slice");
    int64_t length = (int64_t)object_length(vm, object);
    int64_t stride = step.kind == OBJECT_NONE ? 1 : object_as_int(vm, step);
    if (!stride) vm_fail(vm, "a slice's step cannot be zero");
    stride = MAX(stride, -INT64_MAX); // so that it can be negated
    int64_t first = slice_bound(vm, start, length, stride, stride > 0 ? 0 : length - 1);
    int64_t end = slice_bound(vm, stop, length, stride, stride > 0 ? length : -1);
    int64_t distance = stride > 0 ? end - first : first - end;
    Positions positions = {
        .start = first, .step = stride, .count = distance > 0 ? (distance - 1) / llabs(stride) + 1 : 0};
    if (object.kind == OBJECT_STR)
        object.str = pick_characters(vm, object.str, positions);
    else
        object.list = pick_items(vm, object.list, positions);
    return object;
}
