// Equality, ordering, dict lookup and sorting.
#include "jinja/compare.h"

// A long double holds every int64_t and every double, so that an integer and a float compare exactly, as in Python.
static long double exact_number(Object number) {
    return number.kind == OBJECT_FLOAT ? (long double)number.real : (long double)number.integer;
}

static size_t count_equal_items(Interpreter *vm, List a, List b) {
    size_t count = 0;
    vm_enter(vm);
    while (count < a.count && count < b.count && objects_equal(vm, a.items[count], b.items[count])) count++;
    vm_leave(vm);
    return count;
}

static bool dicts_equal(Interpreter *vm, const Dict *a, const Dict *b) {
    bool is_equal = a->count == b->count;
    vm_enter(vm);
    for (size_t i = 0; i < a->count && is_equal; i++) {
        const Object *other = dict_lookup(vm, b, a->items[i].key);
        is_equal = other && objects_equal(vm, a->items[i].value, *other);
    }
    vm_leave(vm);
    return is_equal;
}

bool objects_equal(Interpreter *vm, Object a, Object b) {
    vm_step(vm, 1);
    if (is_numeric(a) && is_numeric(b)) return exact_number(a) == exact_number(b);
    if (a.kind != b.kind) return false;
    switch (a.kind) {
    case OBJECT_UNDEFINED:
    case OBJECT_NONE: return true;
    case OBJECT_STR: return a.str.size == b.str.size && objects_order(vm, a, b) == 0;
    case OBJECT_LIST:
    case OBJECT_TUPLE:
    case OBJECT_RANGE: return a.list.count == b.list.count && count_equal_items(vm, a.list, b.list) == a.list.count;
    case OBJECT_DICT: return dicts_equal(vm, a.dict, b.dict);
    case OBJECT_NAMESPACE: return a.dict == b.dict;
    default: vm_fail_unsupported(vm, "comparing %s with another", object_kind_name(a));
    }
}

static int order_numbers(long double a, long double b) {
    if (a < b) return -1;
    return a > b ? 1 : 0;
}

// UTF-8 sorts by bytes as it does by code points.
static int order_strings(Interpreter *vm, Slice a, Slice b) {
    size_t shared = MIN(a.size, b.size);
    vm_step_bytes(vm, shared);
    int order = memcmp(a.data, b.data, shared);
    return order ? order : order_numbers(a.size, b.size);
}

static int order_lists(Interpreter *vm, List a, List b) {
    size_t equal = count_equal_items(vm, a, b);
    if (equal == a.count || equal == b.count) return order_numbers(a.count, b.count);
    vm_enter(vm);
    int order = objects_order(vm, a.items[equal], b.items[equal]);
    vm_leave(vm);
    return order;
}

int objects_order(Interpreter *vm, Object a, Object b) {
    vm_step(vm, 1);
    if (is_numeric(a) && is_numeric(b)) return order_numbers(exact_number(a), exact_number(b));
    if (a.kind == b.kind) {
        if (a.kind == OBJECT_STR) return order_strings(vm, str_slice(a.str), str_slice(b.str));
        if (is_list_or_tuple(a)) return order_lists(vm, a.list, b.list);
        if (a.kind == OBJECT_VIEW) vm_fail_unsupported(vm, "comparing %s with another", object_kind_name(a));
    }
    require_defined(vm, a);
    require_defined(vm, b);
    vm_fail(vm, "%s and %s have no order", object_kind_name(a), object_kind_name(b));
}

void require_hashable(Interpreter *vm, Object key) {
    if (key.kind == OBJECT_LIST || key.kind == OBJECT_DICT) vm_fail(vm, "%s cannot be a key", object_kind_name(key));
    if (key.kind == OBJECT_VIEW) vm_fail_unsupported(vm, "%s as a key", object_kind_name(key));
    if (key.kind != OBJECT_TUPLE) return;
    vm_enter(vm);
    vm_step(vm, key.list.count);
    for (size_t i = 0; i < key.list.count; i++) require_hashable(vm, key.list.items[i]);
    vm_leave(vm);
}

// A linear search, because a chat's dicts are small.
Object *dict_lookup(Interpreter *vm, const Dict *dict, Object key) {
    for (size_t i = 0; i < dict->count; i++)
        if (objects_equal(vm, dict->items[i].key, key)) return &dict->items[i].value;
    return NULL;
}

void dict_store(Interpreter *vm, Dict *dict, Object key, Object value) {
    require_hashable(vm, key);
    Object *existing = dict_lookup(vm, dict, key);
    if (existing)
        *existing = value;
    else
        VM_PUSH(vm, dict, ((DictEntry){key, value}));
}

static void merge_sort(Interpreter *vm, DictEntry *entries, DictEntry *scratch, size_t count, bool is_descending) {
    if (count < 2) return;
    size_t half = count / 2;
    merge_sort(vm, entries, scratch, half, is_descending);
    merge_sort(vm, entries + half, scratch, count - half, is_descending);
    memcpy(scratch, entries, half * sizeof *entries);
    size_t left = 0;
    size_t right = half;
    for (size_t merged = 0; left < half; merged++) {
        int order = right < count ? objects_order(vm, entries[right].key, scratch[left].key) : 0;
        if (is_descending ? order > 0 : order < 0) {
            entries[merged] = entries[right];
            right++;
        } else {
            entries[merged] = scratch[left];
            left++;
        }
    }
}

List sort_by_key(Interpreter *vm, const Dict *entries, bool is_descending) {
    Dict sorted = {0};
    for (size_t i = 0; i < entries->count; i++) VM_PUSH(vm, &sorted, entries->items[i]);
    merge_sort(vm, sorted.items, VM_NEW(vm, DictEntry, sorted.count / 2), sorted.count, is_descending);
    return dict_to_list(vm, &sorted, DICT_VALUES);
}
