// range, dict and namespace from Jinja, and raise_exception and strftime_now from Transformers.
#include "jinja/globals.h"

#include "jinja/compare.h"
#include "jinja/format.h"
#include "jinja/print.h"

enum { MAX_RANGE = 100000 }; // as in Jinja's sandbox

static Object global_range(Interpreter *vm, const Call *call) {
    int64_t start = object_as_int(vm, required_argument(vm, call, "start"));
    int64_t stop = object_as_int(vm, optional_argument(call, "stop", int_object(start)));
    int64_t step = object_as_int(vm, optional_argument(call, "step", int_object(1)));
    if (call->positional.count == 1) start = 0;
    if (!step) vm_fail(vm, "a range's step cannot be zero");
    List numbers = {0};
    for (int64_t number = start; step > 0 ? number < stop : number > stop;) {
        if (numbers.count == MAX_RANGE) vm_fail_limit(vm, MAX_RANGE, "items in a range");
        vm_step(vm, 1);
        VM_PUSH(vm, &numbers, int_object(number));
        if (__builtin_add_overflow(number, step, &number)) break;
    }
    return list_object(OBJECT_RANGE, numbers);
}

void namespace_store(Interpreter *vm, Object namespace, Object name, Object value) {
    if (namespace.kind != OBJECT_NAMESPACE) fail_wrong_kind(vm, namespace, "a namespace");
    if (name.kind == OBJECT_STR && str_has_at(name.str, 0, slice_of("_")))
        vm_fail(vm, "a name in a namespace cannot start with an underscore");
    dict_store(vm, namespace.dict, name, value);
}

static void store_entries(Interpreter *vm, Object target, const Dict *entries) {
    for (size_t i = 0; i < entries->count; i++) {
        DictEntry entry = entries->items[i];
        if (target.kind == OBJECT_NAMESPACE)
            namespace_store(vm, target, entry.key, entry.value);
        else
            dict_store(vm, target.dict, entry.key, entry.value);
    }
}

// dict(...) and namespace(...). The variant is the kind of the result.
static Object global_dict(Interpreter *vm, const Call *call) {
    Object result = dict_object(call->builtin->variant, VM_NEW(vm, Dict, 1));
    if (call->positional.count) {
        if (call->positional.count > 1 || call->positional.items[0].kind != OBJECT_DICT)
            vm_fail_unsupported(vm, "'%s' of anything but a dict and keywords", call->builtin->name);
        store_entries(vm, result, call->positional.items[0].dict);
    }
    store_entries(vm, result, &call->keywords);
    return result;
}

static Object global_raise_exception(Interpreter *vm, const Call *call) {
    vm_fail_raised(vm, str_slice(object_to_str(vm, required_argument(vm, call, "message"))));
}

static Object global_strftime_now(Interpreter *vm, const Call *call) {
    return str_object(format_date(vm, object_as_str(vm, required_argument(vm, call, "format")), &vm->now));
}

static const Builtin GLOBALS[] = {
    {"range", global_range, .parameters = {"start", "stop", "step"}, .is_positional_only = true},
    {"dict", global_dict, .variant = OBJECT_DICT, .is_variadic = true},
    {"namespace", global_dict, .variant = OBJECT_NAMESPACE, .is_variadic = true},
    {"raise_exception", global_raise_exception, .parameters = {"message"}},
    {"strftime_now", global_strftime_now, .parameters = {"format"}},
};

Object global_named(Interpreter *vm, Str name) {
    const Builtin *function = builtin_find(GLOBALS, COUNT_OF(GLOBALS), name);
    if (function || str_is_one_of(name, "cycler joiner lipsum")) return global_object(vm, name, function);
    return undefined_object(name);
}
