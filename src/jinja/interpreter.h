// What one parse or one rendering runs on: its memory, its limits, and its way out after an error.
//
// Errors work like Python's exceptions: a vm_fail function never returns, but jumps back to interpreter_run. Nothing
// leaks, because all memory comes from one arena. So no other code in this folder checks for errors, or frees anything.
#pragma once

#include <setjmp.h>
#include <time.h>

#include "base/text.h"
#include "jinja/failure.h"

typedef struct {
    Arena arena;
    JinjaLimits limits;
    size_t steps, memory_bytes; // used so far
    int depth;
    int line;      // of the template, for errors; 0 if none applies
    struct tm now; // the time that strftime_now gives
    JinjaFailure failure;
    jmp_buf on_failure;
} Interpreter;

Interpreter interpreter_new(JinjaLimits limits);
bool interpreter_run(Interpreter *vm, void (*job)(Interpreter *vm, void *data), void *data); // false and an error

_Noreturn void vm_fail(Interpreter *vm, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void vm_fail_unsupported(Interpreter *vm, const char *format, ...) PRINTF_LIKE(2); // names the construct
_Noreturn void vm_fail_limit(Interpreter *vm, size_t limit, const char *unit);
_Noreturn void vm_fail_raised(Interpreter *vm, Slice message);
const char *vm_excerpt(Interpreter *vm, Slice text); // the start of the text, short enough for a message

void *vm_allocate(Interpreter *vm, size_t count, size_t size) __attribute__((returns_nonnull)); // zeroed
#define VM_NEW(vm, type, count) ((type *)vm_allocate(vm, count, sizeof(type)))

// PUSH, for an ARRAY in the arena.
void *vm_grow(Interpreter *vm, void *items, size_t count, size_t *capacity, size_t size);
#define VM_PUSH(vm, array, item)                                                                                       \
    do {                                                                                                               \
        (array)->items = vm_grow(vm, (array)->items, (array)->count, &(array)->capacity, sizeof *(array)->items);      \
        (array)->items[(array)->count] = (item);                                                                       \
        (array)->count++;                                                                                              \
    } while (0)

// Every loop counts its steps, and every recursion its depth.
void vm_step(Interpreter *vm, size_t steps);
void vm_step_bytes(Interpreter *vm, size_t bytes); // for copying or searching, which is quick
void vm_enter(Interpreter *vm);                    // also one step
void vm_leave(Interpreter *vm);
