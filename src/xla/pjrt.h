// A loaded PJRT plugin, and the one gate that every call to it passes through.
#pragma once

#include <pjrt_c_api.h>

#include "base/text.h"

// Loads and initializes a plugin, once for each path. Plugins cannot be unloaded.
const PJRT_Api *pjrt_load(const char *path);

// Declares the argument struct of PJRT_<function>, which also receives its results.
#define PJRT_ARGUMENTS(variable, function, ...)                                                                        \
    PJRT_##function##_Args variable = {.struct_size = PJRT_##function##_Args_STRUCT_SIZE, __VA_ARGS__}

// False and an error if the call fails, or if the plugin is too old to have the function.
#define PJRT_CALL(api, function, arguments)                                                                            \
    (pjrt_has(api, offsetof(PJRT_Api, PJRT_##function), #function) &&                                                  \
     pjrt_succeeded(api, (api)->PJRT_##function(arguments), #function))

// The same, for a call whose results are not wanted.
#define PJRT_DO(api, function, ...)                                                                                    \
    PJRT_CALL(api, function,                                                                                           \
              (&(PJRT_##function##_Args){.struct_size = PJRT_##function##_Args_STRUCT_SIZE, __VA_ARGS__}))

bool pjrt_has(const PJRT_Api *api, size_t offset, const char *function);
bool pjrt_succeeded(const PJRT_Api *api, PJRT_Error *error, const char *function);
bool pjrt_await(const PJRT_Api *api, PJRT_Event *event); // and destroys it

PJRT_NamedValue pjrt_option(const char *name, PJRT_NamedValue value); // fills in the name and the sizes
