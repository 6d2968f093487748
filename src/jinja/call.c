// Matches a call's arguments with a builtin's parameters.
#include "jinja/call.h"

#include <assert.h>

const Builtin *builtin_find(const Builtin *table, int count, Str name) {
    for (int i = 0; i < count; i++)
        if (str_is(name, table[i].name)) return &table[i];
    return NULL;
}

static size_t count_parameters(const Builtin *builtin) {
    size_t count = 0;
    while (count < MAX_BUILTIN_PARAMETERS && builtin->parameters[count]) count++;
    return count;
}

// The number of parameters if none has the name.
static size_t parameter_position(const Builtin *builtin, Str name) {
    size_t position = 0;
    while (position < count_parameters(builtin) && !str_is(name, builtin->parameters[position])) position++;
    return position;
}

// Python's function may have more parameters than ours, so an unknown argument counts as unsupported.
static void check_arguments(Interpreter *vm, const Call *call) {
    const Builtin *builtin = call->builtin;
    if (call->positional.count > count_parameters(builtin))
        vm_fail_unsupported(vm, "'%s' with %zu arguments", builtin->name, call->positional.count);
    for (size_t i = 0; i < call->keywords.count; i++) {
        Str name = call->keywords.items[i].key.str;
        size_t position = parameter_position(builtin, name);
        if (builtin->is_positional_only || position == count_parameters(builtin))
            vm_fail_unsupported(vm, "'%s' with the keyword '%s'", builtin->name, vm_excerpt(vm, str_slice(name)));
        if (position < call->positional.count)
            vm_fail(vm, "'%s' got two values for '%s'", builtin->name, builtin->parameters[position]);
    }
}

Object builtin_call(Interpreter *vm, const Builtin *builtin, Object self, Call arguments) {
    arguments.builtin = builtin;
    arguments.self = self;
    vm_step(vm, 1 + arguments.positional.count + arguments.keywords.count);
    if (!builtin->is_variadic) check_arguments(vm, &arguments);
    return builtin->function(vm, &arguments);
}

static const Object *find_argument(const Call *call, const char *name) {
    size_t position = parameter_position(call->builtin, word_object(name).str);
    assert(position < count_parameters(call->builtin));
    if (position < call->positional.count) return &call->positional.items[position];
    for (size_t i = 0; i < call->keywords.count; i++)
        if (str_is(call->keywords.items[i].key.str, name)) return &call->keywords.items[i].value;
    return NULL;
}

Object required_argument(Interpreter *vm, const Call *call, const char *name) {
    const Object *argument = find_argument(call, name);
    if (!argument) vm_fail(vm, "'%s' needs the argument '%s'", call->builtin->name, name);
    return *argument;
}

Object optional_argument(const Call *call, const char *name, Object fallback) {
    const Object *argument = find_argument(call, name);
    return argument ? *argument : fallback;
}

bool flag_argument(Interpreter *vm, const Call *call, const char *name) {
    return object_is_true(vm, optional_argument(call, name, bool_object(false)));
}

Object callable_object(Interpreter *vm, Callable callable) {
    Callable *copy = VM_NEW(vm, Callable, 1);
    *copy = callable;
    return (Object){.kind = OBJECT_CALLABLE, .callable = copy};
}

static Object call_builtin_object(Interpreter *vm, const Callable *callable, Call arguments) {
    if (callable->builtin) return builtin_call(vm, callable->builtin, callable->self, arguments);
    const char *name = vm_excerpt(vm, str_slice(callable->name));
    if (callable->is_method) vm_fail_unsupported(vm, "the method '%s' of %s", name, object_kind_name(callable->self));
    vm_fail_unsupported(vm, "the function '%s'", name);
}

Object global_object(Interpreter *vm, Str name, const Builtin *builtin) {
    return callable_object(vm, (Callable){.call = call_builtin_object, .name = name, .builtin = builtin});
}

Object method_object(Interpreter *vm, Str name, const Builtin *builtin, Object self) {
    Callable method = {.call = call_builtin_object, .name = name, .is_method = true, .builtin = builtin, .self = self};
    return callable_object(vm, method);
}
