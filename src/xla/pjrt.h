// Loads a PJRT plugin and calls into it.
//
// PJRT is XLA's C interface. A plugin exports one table of functions, PJRT_Api. Each function takes a pointer to one
// struct, which holds both its arguments and its results, and returns an error or NULL. So a call looks like this:
//
//     PJRT_ARGUMENTS(all, Client_Devices, .client = client);
//     if (!PJRT_CALL(api, Client_Devices, &all)) return false;
//     size_t count = all.num_devices;
#pragma once

#include <pjrt_c_api.h>

#include "base/text.h"

// Loads and initializes a plugin, once for each path. Plugins cannot be unloaded.
const PJRT_Api *pjrt_load(const char *path);

// Declares the argument struct of PJRT_<function>, which also receives its results.
#define PJRT_ARGUMENTS(variable, function, ...)                                                                        \
    PJRT_##function##_Args variable = {.struct_size = PJRT_##function##_Args_STRUCT_SIZE, __VA_ARGS__}

// False and an error if the call fails, or if the plugin is too old to have the function. _Generic has the
// compiler check the arguments' type.
#define PJRT_CALL(api, function, arguments)                                                                            \
    pjrt_call(api, offsetof(PJRT_Api, PJRT_##function), #function,                                                     \
              _Generic(arguments, PJRT_##function##_Args *                                                             \
                       : (arguments)),                                                                                 \
              sizeof(PJRT_##function##_Args))

// PJRT_ARGUMENTS and PJRT_CALL in one, for a call whose results are not wanted.
#define PJRT_DO(api, function, ...)                                                                                    \
    PJRT_CALL(api, function,                                                                                           \
              (&(PJRT_##function##_Args){.struct_size = PJRT_##function##_Args_STRUCT_SIZE, __VA_ARGS__}))

// A newer plugin knows longer structs, and some write or read their new members whatever struct_size says. So each
// struct that a plugin sees has zeros after it. PJRT_CALL pads the arguments; this pads a struct that they point to.
enum { PJRT_SPARE_BYTES = 512 };
#define PJRT_WITH_SPARE(type)                                                                                          \
    struct {                                                                                                           \
        type value;                                                                                                    \
        char spare[PJRT_SPARE_BYTES];                                                                                  \
    }

// For the macros above: `offset` is the function's place in PJRT_Api.
bool pjrt_call(const PJRT_Api *api, size_t offset, const char *function, void *arguments, size_t size);

// An event is a future for asynchronous work. This waits for it and destroys it. NULL counts as done.
bool pjrt_await(const PJRT_Api *api, PJRT_Event *event);

// Options for creating a client or a topology. They point to the names and values given.
PJRT_NamedValue pjrt_bool_option(const char *name, bool value);
PJRT_NamedValue pjrt_int_option(const char *name, int64_t value);
PJRT_NamedValue pjrt_float_option(const char *name, float value);
PJRT_NamedValue pjrt_text_option(const char *name, const char *value);
PJRT_NamedValue pjrt_ints_option(const char *name, const int64_t *values, size_t count);
