// Memory, limits and errors for one parse or one rendering.
#include "jinja/interpreter.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>

enum { BYTES_PER_STEP = 16, MESSAGE_BYTES = 1024, EXCERPT_CHARACTERS = 60, RAISED_CHARACTERS = 400 };

Interpreter interpreter_new(JinjaLimits limits) {
    if (!limits.steps) limits.steps = JINJA_MAX_STEPS;
    if (!limits.output_bytes) limits.output_bytes = JINJA_MAX_OUTPUT_BYTES;
    if (!limits.memory_bytes) limits.memory_bytes = JINJA_MAX_MEMORY_BYTES;
    return (Interpreter){.limits = limits};
}

bool interpreter_run(Interpreter *vm, void (*job)(Interpreter *vm, void *data), void *data) {
    if (setjmp(vm->on_failure)) return false;
    job(vm, data);
    return true;
}

// Ends the job with the error that has just been set.
static _Noreturn void unwind(Interpreter *vm, JinjaFailure failure) {
    if (vm->line && failure != JINJA_RAISED) error_set(ERROR_CONTEXT, "line %d", vm->line);
    vm->failure = failure;
    longjmp(vm->on_failure, 1);
}

void vm_fail(Interpreter *vm, const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_set(ERROR_FAILURE, "%s", message);
    unwind(vm, JINJA_INVALID);
}

void vm_fail_unsupported(Interpreter *vm, const char *format, ...) {
    char construct[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(construct, sizeof construct, format, arguments);
    va_end(arguments);
    error_set(ERROR_FAILURE, "%s is not supported", construct);
    unwind(vm, JINJA_UNSUPPORTED);
}

void vm_fail_limit(Interpreter *vm, size_t limit, const char *unit) {
    error_set(ERROR_FAILURE, "the template passed the limit of %zu %s", limit, unit);
    unwind(vm, JINJA_LIMIT);
}

void vm_fail_raised(Interpreter *vm, Slice message) {
    if (!message.size || !message.data[0]) message = slice_of("the template raised an exception");
    error_set(ERROR_FAILURE, "%.*s", (int)utf8_take(message, RAISED_CHARACTERS, NULL), message.data);
    unwind(vm, JINJA_RAISED);
}

const char *vm_excerpt(Interpreter *vm, Slice text) {
    return arena_duplicate(&vm->arena, text.data, utf8_take(text, EXCERPT_CHARACTERS, NULL));
}

void *vm_allocate(Interpreter *vm, size_t count, size_t size) {
    size_t bytes;
    bool overflows = __builtin_mul_overflow(count, size, &bytes);
    if (overflows || bytes > vm->limits.memory_bytes || vm->memory_bytes > vm->limits.memory_bytes - bytes)
        vm_fail_limit(vm, vm->limits.memory_bytes, "bytes of memory");
    vm->memory_bytes += (size_t)round_up((int64_t)bytes, alignof(max_align_t));
    return arena_allocate(&vm->arena, count, size);
}

void *vm_grow(Interpreter *vm, void *items, size_t count, size_t *capacity, size_t size) {
    if (count < *capacity) return items;
    *capacity = MAX(2 * count, 2);
    void *grown = vm_allocate(vm, *capacity, size);
    if (count) memcpy(grown, items, count * size);
    return grown;
}

void vm_step(Interpreter *vm, size_t steps) {
    if (steps > vm->limits.steps - vm->steps) vm_fail_limit(vm, vm->limits.steps, "steps");
    vm->steps += steps;
}

void vm_step_bytes(Interpreter *vm, size_t bytes) { vm_step(vm, 1 + bytes / BYTES_PER_STEP); }

void vm_enter(Interpreter *vm) {
    vm_step(vm, 1);
    if (vm->depth == JINJA_MAX_DEPTH) vm_fail_limit(vm, JINJA_MAX_DEPTH, "levels of nesting");
    vm->depth++;
}

void vm_leave(Interpreter *vm) { vm->depth--; }
