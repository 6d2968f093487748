// A loaded PJRT plugin, and the one gate that every call to it passes through.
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

// The same, for a call whose results are not wanted.
#define PJRT_DO(api, function, ...)                                                                                    \
    PJRT_CALL(api, function,                                                                                           \
              (&(PJRT_##function##_Args){.struct_size = PJRT_##function##_Args_STRUCT_SIZE, __VA_ARGS__}))

// A newer plugin knows longer structs, and some write or read their new members whatever struct_size says. So each
// struct that a plugin sees has zeros after it. PJRT_CALL sees to the arguments; this is for what they point to.
enum { PJRT_SPARE_BYTES = 512 };
#define PJRT_WITH_SPARE(type)                                                                                          \
    struct {                                                                                                           \
        type value;                                                                                                    \
        char spare[PJRT_SPARE_BYTES];                                                                                  \
    }

bool pjrt_call(const PJRT_Api *api, size_t offset, const char *function, void *arguments, size_t size);
bool pjrt_await(const PJRT_Api *api, PJRT_Event *event); // and destroys it

PJRT_NamedValue pjrt_option(const char *name, PJRT_NamedValue value); // fills in the name and the sizes
