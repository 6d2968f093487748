// The filters that work on sequences, and their table. The others are in scalar_filters.c.
#include "jinja/filters.h"

#include "jinja/access.h"
#include "jinja/compare.h"
#include "jinja/iterator.h"
#include "jinja/letter_case.h"
#include "jinja/number.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/scalar_filters.h"
#include "jinja/tests.h"

// One step of a path, in which digits are an index.
static Object path_key(Interpreter *vm, Str part) {
    if (part.size && count_digits(part, 0) == part.size) return int_from_text(vm, part);
    for (size_t i = 0; i < part.size; i++) // Python knows the digits of other scripts too
        if (utf8_is_continuation(part.data[i])) vm_fail_unsupported(vm, "a filter's attribute that is not ASCII");
    return str_object(part);
}

// Follows a filter's `attribute`, such as "function.name". Unless it is none, `fallback` stands in for what is missing.
static Object follow_path(Interpreter *vm, Object item, Object path, Object fallback) {
    if (path.kind == OBJECT_NONE) return item;
    for (size_t start = 0; start != STR_NOT_FOUND;) {
        Object key = path;
        size_t dot = STR_NOT_FOUND;
        if (path.kind == OBJECT_STR) {
            dot = str_find(vm, path.str, start, word_object(".").str);
            key = path_key(vm, str_part(path.str, start, MIN(dot, path.str.size)));
        }
        item = object_item(vm, item, key);
        if (item.kind == OBJECT_UNDEFINED && fallback.kind != OBJECT_NONE) item = fallback;
        start = dot == STR_NOT_FOUND ? dot : dot + 1;
    }
    return item;
}

static Object attribute_of(Interpreter *vm, const Call *call, Object item) {
    return follow_path(vm, item, optional_argument(call, "attribute", none_object()), none_object());
}

// Filters that compare strings ignore their case by default.
static Object comparison_key(Interpreter *vm, const Call *call, Object key) {
    if (key.kind != OBJECT_STR || flag_argument(vm, call, "case_sensitive")) return key;
    return str_object(str_change_case(vm, key.str, CASE_LOWER));
}

static Object filter_length(Interpreter *vm, const Call *call) {
    return int_object((int64_t)object_length(vm, call->self));
}

static Object filter_list(Interpreter *vm, const Call *call) {
    return list_object(OBJECT_LIST, object_to_list(vm, call->self));
}

static Object filter_first(Interpreter *vm, const Call *call) {
    Object item;
    return iterator_next(vm, object_iterate(vm, call->self), &item) ? item : undefined_object((Str){0});
}

static Object filter_last(Interpreter *vm, const Call *call) {
    if (call->self.kind == OBJECT_ITERATOR) vm_fail(vm, "an iterator has no last item");
    Object sequence = call->self.kind == OBJECT_STR ? call->self : filter_list(vm, call);
    return object_item(vm, sequence, int_object(-1));
}

static Object filter_reverse(Interpreter *vm, const Call *call) {
    Object sequence = call->self.kind == OBJECT_STR ? call->self : filter_list(vm, call);
    Object reversed = object_slice(vm, sequence, none_object(), none_object(), int_object(-1));
    if (call->self.kind == OBJECT_STR || call->self.kind == OBJECT_ITERATOR) return reversed;
    return iterator_object(object_iterate(vm, reversed));
}

static Object filter_join(Interpreter *vm, const Call *call) {
    Str separator = object_to_str(vm, optional_argument(call, "d", word_object("")));
    List items = object_to_list(vm, call->self);
    Str out = {0};
    for (size_t i = 0; i < items.count; i++) {
        if (i) str_append(vm, &out, separator);
        str_append(vm, &out, object_to_str(vm, attribute_of(vm, call, items.items[i])));
    }
    return str_object(out);
}

static Object filter_sum(Interpreter *vm, const Call *call) {
    Object sum = optional_argument(call, "start", int_object(0));
    if (sum.kind == OBJECT_STR) vm_fail(vm, "'sum' cannot add strings");
    List items = object_to_list(vm, call->self);
    for (size_t i = 0; i < items.count; i++) {
        sum = operator_apply(vm, OPERATOR_ADD, sum, attribute_of(vm, call, items.items[i]));
        // Python 3.12 changed how a sum of floats is rounded.
        if (sum.kind == OBJECT_FLOAT) vm_fail_unsupported(vm, "'sum' of floats");
    }
    return sum;
}

// min and max. The variant is the operator by which an item beats the best so far.
static Object filter_extreme(Interpreter *vm, const Call *call) {
    List items = object_to_list(vm, call->self);
    DictEntry best = {.value = undefined_object((Str){0})};
    for (size_t i = 0; i < items.count; i++) {
        Object key = comparison_key(vm, call, attribute_of(vm, call, items.items[i]));
        if (i == 0 || object_is_true(vm, operator_apply(vm, call->builtin->variant, key, best.key)))
            best = (DictEntry){key, items.items[i]};
    }
    return best.value;
}

static bool is_descending(Interpreter *vm, const Call *call) {
    return object_as_int(vm, optional_argument(call, "reverse", bool_object(false))) != 0;
}

static Object filter_sort(Interpreter *vm, const Call *call) {
    Object path = optional_argument(call, "attribute", none_object());
    if (path.kind == OBJECT_STR && str_find(vm, path.str, 0, word_object(",").str) != STR_NOT_FOUND)
        vm_fail_unsupported(vm, "'sort' by several attributes");
    List items = object_to_list(vm, call->self);
    Dict keyed = {0};
    for (size_t i = 0; i < items.count; i++) {
        // Jinja puts each key in a list. So keys that are equal need no order, as when all are none.
        List key = {0};
        VM_PUSH(vm, &key, comparison_key(vm, call, attribute_of(vm, call, items.items[i])));
        VM_PUSH(vm, &keyed, ((DictEntry){list_object(OBJECT_LIST, key), items.items[i]}));
    }
    return list_object(OBJECT_LIST, sort_by_key(vm, &keyed, is_descending(vm, call)));
}

static Object filter_dictsort(Interpreter *vm, const Call *call) {
    Str by = object_as_str(vm, optional_argument(call, "by", word_object("key")));
    if (!str_is_one_of(by, "key value")) vm_fail(vm, "'dictsort' sorts by 'key' or by 'value'");
    const Dict *dict = object_as_dict(vm, call->self);
    List pairs = dict_to_list(vm, dict, DICT_ITEMS);
    Dict keyed = {0};
    for (size_t i = 0; i < pairs.count; i++) {
        Object key = str_is(by, "key") ? dict->items[i].key : dict->items[i].value;
        VM_PUSH(vm, &keyed, ((DictEntry){comparison_key(vm, call, key), pairs.items[i]}));
    }
    return list_object(OBJECT_LIST, sort_by_key(vm, &keyed, is_descending(vm, call)));
}

// The filters below are generators in Python: nothing happens, not even an error, until an item is asked for.
typedef struct {
    Call call;
    Iterator *source; // NULL until then
    Dict seen;        // by `unique`
} Generator;

static Object generator_new(Interpreter *vm, const Call *call, IteratorStep *step) {
    Generator *generator = VM_NEW(vm, Generator, 1);
    generator->call = *call;
    return iterator_object(iterator_new(vm, step, generator));
}

static bool next_of_source(Interpreter *vm, Generator *generator, Object *item) {
    if (!generator->source) generator->source = object_iterate(vm, generator->call.self);
    return iterator_next(vm, generator->source, item);
}

static bool next_pair(Interpreter *vm, void *state, Object *item) {
    Generator *generator = state;
    if (generator->call.self.kind == OBJECT_UNDEFINED) return false;
    if (!generator->source) {
        List pairs = dict_to_list(vm, object_as_dict(vm, generator->call.self), DICT_ITEMS);
        generator->source = object_iterate(vm, list_object(OBJECT_LIST, pairs));
    }
    return next_of_source(vm, generator, item);
}

static bool next_unique(Interpreter *vm, void *state, Object *item) {
    Generator *generator = state;
    while (next_of_source(vm, generator, item)) {
        size_t count = generator->seen.count;
        Object key = comparison_key(vm, &generator->call, attribute_of(vm, &generator->call, *item));
        dict_store(vm, &generator->seen, key, none_object());
        if (generator->seen.count > count) return true;
    }
    return false;
}

// Takes the first positional argument off the call.
static Object shift_argument(Interpreter *vm, Call *call) {
    if (!call->positional.count) vm_fail(vm, "'%s' needs an argument", call->builtin->name);
    Object first = call->positional.items[0];
    call->positional = (List){.items = call->positional.items + 1, .count = call->positional.count - 1};
    return first;
}

static Object map_attribute(Interpreter *vm, const Call *call) {
    return follow_path(vm, call->self, required_argument(vm, call, "attribute"),
                       optional_argument(call, "default", none_object()));
}

// map(attribute=...) or map('filter', ...)
static bool next_mapped(Interpreter *vm, void *state, Object *item) {
    static const Builtin by_attribute = {"map", map_attribute, .parameters = {"attribute", "default"}};
    Generator *generator = state;
    Call arguments = generator->call;
    if (!object_is_true(vm, arguments.self)) return false;
    if (!next_of_source(vm, generator, item)) return false;
    const Builtin *filter = &by_attribute;
    if (arguments.positional.count) filter = require_filter(vm, object_as_str(vm, shift_argument(vm, &arguments)));
    *item = builtin_call(vm, filter, *item, arguments);
    return true;
}

// The variants of select, as bits.
enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static bool is_selected(Interpreter *vm, Call arguments, Object item) {
    int variant = arguments.builtin->variant;
    if (variant & BY_ATTRIBUTE) item = follow_path(vm, item, shift_argument(vm, &arguments), none_object());
    if (arguments.positional.count) {
        const Builtin *test = require_test(vm, object_as_str(vm, shift_argument(vm, &arguments)));
        item = builtin_call(vm, test, item, arguments);
    }
    return variant & REJECTS ? !object_is_true(vm, item) : object_is_true(vm, item);
}

static bool next_selected(Interpreter *vm, void *state, Object *item) {
    Generator *generator = state;
    if (!object_is_true(vm, generator->call.self)) return false;
    while (next_of_source(vm, generator, item))
        if (is_selected(vm, generator->call, *item)) return true;
    return false;
}

static Object filter_items(Interpreter *vm, const Call *call) { return generator_new(vm, call, next_pair); }
static Object filter_unique(Interpreter *vm, const Call *call) { return generator_new(vm, call, next_unique); }
static Object filter_map(Interpreter *vm, const Call *call) { return generator_new(vm, call, next_mapped); }
static Object filter_select(Interpreter *vm, const Call *call) { return generator_new(vm, call, next_selected); }

static const Builtin FILTERS[] = {
    {"length", filter_length, .parameters = {0}},
    {"count", filter_length, .parameters = {0}},
    {"list", filter_list, .parameters = {0}},
    {"first", filter_first, .parameters = {0}},
    {"last", filter_last, .parameters = {0}},
    {"reverse", filter_reverse, .parameters = {0}},
    {"join", filter_join, .parameters = {"d", "attribute"}},
    {"sum", filter_sum, .parameters = {"attribute", "start"}},
    {"min", filter_extreme, .parameters = {"case_sensitive", "attribute"}, .variant = OPERATOR_LESS},
    {"max", filter_extreme, .parameters = {"case_sensitive", "attribute"}, .variant = OPERATOR_GREATER},
    {"sort", filter_sort, .parameters = {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", filter_dictsort, .parameters = {"case_sensitive", "by", "reverse"}},
    {"items", filter_items, .parameters = {0}},
    {"unique", filter_unique, .parameters = {"case_sensitive", "attribute"}},
    {"map", filter_map, .is_variadic = true},
    {"select", filter_select, .is_variadic = true},
    {"reject", filter_select, .variant = REJECTS, .is_variadic = true},
    {"selectattr", filter_select, .variant = BY_ATTRIBUTE, .is_variadic = true},
    {"rejectattr", filter_select, .variant = REJECTS | BY_ATTRIBUTE, .is_variadic = true},
};

const Builtin *require_filter(Interpreter *vm, Str name) {
    const Builtin *filter = scalar_filter_named(name);
    if (!filter) filter = builtin_find(FILTERS, COUNT_OF(FILTERS), name);
    if (!filter) vm_fail_unsupported(vm, "the filter '%s'", vm_excerpt(vm, str_slice(name)));
    return filter;
}
