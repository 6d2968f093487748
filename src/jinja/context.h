// Turns the caller's JSON into objects, and gives each string its origin.
#pragma once

#include <jansson.h>

#include "jinja/object.h"

// `trusted` is as in JinjaOptions. The strings borrow their bytes from the JSON.
const Dict *context_from_json(Interpreter *vm, const json_t *context, const char *const *trusted);
