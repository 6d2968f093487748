// Calls and their arguments. Filters, tests, methods and global functions are all builtins: rows of a table.
#pragma once

#include "jinja/object.h"

typedef struct Builtin Builtin;

typedef struct {
    const Builtin *builtin; // NULL for a macro
    Object self;            // what a filter, a test or a method is applied to
    List positional;
    Dict keywords;
} Call;

enum { MAX_BUILTIN_PARAMETERS = 4 };

struct Builtin {
    const char *name;
    Object (*function)(Interpreter *vm, const Call *call);
    const char *parameters[MAX_BUILTIN_PARAMETERS];
    int variant;             // tells apart the builtins that share a function
    bool is_positional_only; // as most methods of Python's own types are
    bool is_variadic;        // it takes any arguments, and checks them itself
};

const Builtin *builtin_find(const Builtin *table, int count, Str name); // NULL if absent
Object builtin_call(Interpreter *vm, const Builtin *builtin, Object self, Call arguments);

// The argument for one of the builtin's parameters, whether it came by position or by keyword.
Object required_argument(Interpreter *vm, const Call *call, const char *name);
Object optional_argument(const Call *call, const char *name, Object fallback);
bool flag_argument(Interpreter *vm, const Call *call, const char *name); // false by default

// A function as an object: a global, a method together with its object, or a macro.
typedef struct Callable Callable;
struct Callable {
    Object (*call)(Interpreter *vm, const Callable *callable, Call arguments);
    Str name;
    bool is_method;
    const Builtin *builtin; // NULL for a macro, and for a builtin that Python has and we lack
    Object self;
    void *macro;
};

Object global_object(Interpreter *vm, Str name, const Builtin *builtin);
Object method_object(Interpreter *vm, Str name, const Builtin *builtin, Object self);
Object callable_object(Interpreter *vm, Callable callable);
